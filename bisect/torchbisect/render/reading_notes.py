"""The words for the notes on other readings of a report. `notes.py` explains the templates."""

TEMPLATES = {
    "asking-model": "Asking {model}",
    "model-did-not-help": "The language model {model} proposed nothing that shows the failure ({tokens} tokens)",
    "model-needs-sandbox": "A language model's script runs only in a container, unless --sandbox none is given",
    "model-unavailable": "The language model {model} was not asked further: {why}",
    "read-by-model": "The language model {model} picked the failure or the version from the report, and runs bore it out",
    "script-by-model": "The script is not the reporter's own: the language model {model} wrote or changed it",
    "error-of-the-eager-side": (
        "The quoted error ({failure:quote}) also comes without torch.compile, and the report may be about its "
        "absence. The runs do not show which of the two specs is meant"
    ),
    "fails-undescribed": (
        "The report names no version. The script fails on {name}, but the report does not describe that failure "
        "({failure:quote})"
    ),
    "passes-with-nothing-to-seek": (
        "It finishes on {name}, but the report quotes no error, value or log line by which to know its failure"
    ),
    "raised-eagerly": "The failure is a missing error: without torch.compile, the script raises {error:quote}",
    "raised-on-another-version": "The failure is a missing error: on {name}, the script raises {error:quote}",
    "readings-undecided": "The report can be read in more than one way, and the runs on {name} do not show which is meant",
    "reproduced-on-cpu": "This machine lacks the report's device, so the failure was reproduced and searched on the CPU",
    "tried-on-cpu": "A try on the CPU did not show the failure, which says nothing about the reporter's device",
    "undeclared-added": "{package} was installed too, because a dependency imports it without declaring it",
}
