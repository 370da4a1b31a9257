"""The mirror settings of Maven, Yarn, pnpm and Gradle, each less all that could be a login.

Every function keeps only the keys that it knows. A plain run calls them, so they use no parser that
is slow to load.
"""

from __future__ import annotations

from goosepen.policy.variables import looks_secret

_REPOSITORY = "id url layout releases/enabled snapshots/enabled snapshots/updatePolicy"
# A profile's properties may hold any secret.
_MAVEN = {
    "mirrors/mirror": "id mirrorOf url blocked",
    "profiles/profile": "id activation/activeByDefault",
    "profiles/profile/repositories/repository": _REPOSITORY,
    "profiles/profile/pluginRepositories/pluginRepository": _REPOSITORY,
    "activeProfiles": "activeProfile",
    "pluginGroups": "pluginGroup",
}
_YARN_1 = "registry cafile strict-ssl ignore-scripts disable-self-update-check lastUpdateCheck"
# Of Yarn 2 and pnpm 11. A star is any key.
_YAML = """
    npmRegistryServer npmScopes/*/npmRegistryServer unsafeHttpWhitelist httpsCaFilePath caFilePath
    enableStrictSsl enableScripts enableTelemetry nodeLinker npmMinimalAgeGate
    registry registries/* cafile strictSsl ignoreScripts minimumReleaseAge"""
_GRADLE = """
    org.gradle.daemon org.gradle.parallel org.gradle.caching org.gradle.console org.gradle.java.home
    org.gradle.workers.max org.gradle.java.installations.paths"""
_OF_A_MIRROR = ("mirror", "repo", "maven", "registry", "nexus", "artifactory")


def urls_without_logins(value: str) -> str:
    words = []
    for word in value.split():
        if word[0] in "#;":
            break
        scheme, slashes, rest = word.rpartition("://")
        words.append(scheme.partition(":")[0] + slashes + rest.rpartition("@")[2].partition("?")[0])
    return " ".join(words)


def maven(text: str) -> str:
    """~/.m2/settings.xml. Nothing is kept of one that Maven could not read either."""
    import pyexpat

    leaves = {f"settings/{top}/{name}" for top, names in _MAVEN.items() for name in names.split()}
    tags: list[str] = []
    contents = [""]  # of the document, and of each open element

    def start(tag: str, attributes: object) -> None:
        tags.append(tag)
        contents.append("")

    def characters(data: str) -> None:
        if "/".join(tags) in leaves:
            contents[-1] += data

    def end(tag: str) -> None:
        content = contents.pop()
        if "/".join(tags) in leaves:
            content = urls_without_logins(content).replace("&", "&amp;").replace("<", "&lt;")
        if content:
            contents[-1] += f"<{tag}>{content}</{tag}>\n"
        tags.pop()

    parser = pyexpat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = characters
    try:
        parser.Parse(text.strip(), True)
    except pyexpat.ExpatError:
        contents[0] = ""
    return contents[0] or "<settings/>\n"


def yarn_1(text: str) -> str:
    """~/.yarnrc, whose lines are a key and a value, each perhaps in quotes."""
    kept = ""
    for words in map(str.split, text.splitlines()):
        key, value = (word.strip("\"'") for word in (*words, "", "")[:2])
        if key in _YARN_1.split() or (key.startswith("@") and key.endswith(":registry")):
            kept += f'"{key}" {_scalar(value)}\n'
    return kept


def yaml(text: str) -> str:
    """~/.yarnrc.yml and pnpm's config.yaml, in the indented form that those tools write."""
    patterns = [name.split("/") for name in _YAML.split()]
    above: list[tuple[int, str]] = []  # the indent and key of each mapping that is open
    written: list[str] = []  # the keys that lead to the last line that was kept
    kept = ""
    for line in text.splitlines():
        words = line.partition(" #")[0].strip()
        if not words or words[0] == "#":
            continue
        indent, is_item = len(line) - len(line.lstrip()), words.startswith("- ")
        while above and above[-1][0] >= indent + is_item:  # a list need not be indented
            above.pop()
        key, _, value = f"{words} ".partition(": ")
        if is_item:
            value = words[2:]
        else:
            above.append((indent, key.strip("\"'")))
        keys, value = [key for _, key in above], value.strip()
        known = any(
            len(each) == len(keys) and all(a in ("*", b) for a, b in zip(each, keys, strict=True))
            for each in patterns
        )
        if not known or value[:1] in ("", "{", "|", ">", "&", "*") or ": " in value:
            continue
        for depth, name in enumerate(keys):
            if keys[: depth + 1] != written[: depth + 1]:
                kept += f"{'  ' * depth}{_scalar(name)}:\n"
        written = keys
        for item in value.strip("[]").split(",") if value[0] == "[" else [value]:
            mark = "- " if is_item or value[0] == "[" else ""
            kept += f"{'  ' * len(keys)}{mark}{_scalar(item)}\n"
    return kept


def _scalar(text: str) -> str:
    text = text.strip().strip("\"'")
    if text in ("true", "false") or text.isdigit():
        return text
    if "://" in text and not text.startswith("${"):
        text = urls_without_logins(text)
    elif looks_secret("", text):
        text = ""
    return '"' + text.replace("\\", "").replace('"', "") + '"'


def gradle(text: str) -> str:
    """gradle.properties. Other names stay with no value, since a script stops at a missing one."""
    kept = ""
    for line in text.replace("\\\r\n", "").replace("\\\n", "").splitlines():
        key, equals, value = (part.strip() for part in line.replace("\\:", ":").partition("="))
        if not equals or not key.replace(".", "").replace("_", "").replace("-", "").isalnum():
            continue
        is_url = value.startswith(("http://", "https://"))
        if is_url and any(word in f"{key} {value}".lower() for word in _OF_A_MIRROR):
            kept += f"{key}={urls_without_logins(value)}\n"
        elif key in _GRADLE.split() or value in ("true", "false"):
            kept += f"{key}={value}\n"
        elif not key.startswith(("org.gradle.", "systemProp.", "signing", "kotlin.", "android.")):
            kept += f"{key}=\n"
    return kept
