from support.toy import SCRIPT


def spec_text(*keys, script=SCRIPT, dependencies='["toylib"]'):
    """Each key is a line of `[tool.bisect]`. The first is line 5 of the text."""
    lines = ["/// script", f"dependencies = {dependencies}", "", "[tool.bisect]", *keys, "///"]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines) + f"\n{script}"


def checking(check, *keys, bad="1.2.0", **more):
    return spec_text(f'bad = ["toylib=={bad}"]', f"check = {check}", *keys, **more)
