"""The words for the notes on the user's files, lock files and downloads. `notes.py` explains the templates."""

TEMPLATES = {
    "differences-lost": "The lock files differ in {names:list}, which could not be installed as they say",
    "downloads": "The repro had no network. What it asked of {host} was fetched for it, where that was allowed",
    "entries-unpinned": "The lock files give no version on an index for {entries:all}",
    "fewest-upgrades": "The lock files differ in {count:packages}, and it takes only {steps:all}",
    "file-too-large": "{path} was not given to the repro, as it holds more than {limit}: name it with --data",
    "files-beside": "The repro was given copies of {paths:list}, which it names",
    "files-left-out": "The repro was not given {paths:list}, as they are links that lead elsewhere or are no files",
    "good-lock-fails": "It fails with both lock files, so none of their differences is the cause",
    "good-lock-untestable": "The lock file that is said to work could not be tested: {why}",
    "locks-print-alike": "It ends normally and prints the same with both lock files, so nothing is seen to break",
    "more-causes": "It still fails without all of these upgrades, so there are more causes",
    "needs-unusable": "These dependencies of the project name nothing on an index, and were left out: {lines:all}",
    "pins-unhonoured": "These pins of the {side} lock file were not honoured here, on Python {python}: {pins:all}",
    "upgrade": "{name} {old} to {new}",
    "upgrade-inseparable": "The other upgrades could not be run without that of {name}, so it may not be a cause",
}
