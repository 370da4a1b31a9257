"""What is offered for an extension, from its settings and its code."""

import tomllib

import pytest

from goosepen.plan.extensions import Configured, drafting, launch, mentions
from goosepen.plan.extensions.places import Places
from goosepen.policy.manifest import Manifest
from goosepen.policy.manifest_text import render
from goosepen.policy.model import Options
from goosepen.policy.sources import gather
from goosepen.tools.audit.permissions import offers, services
from goosepen.tools.audit.targets import Target

KEY = "a-key-0123456789"


@pytest.fixture
def home(tmp_path):
    for folder in ("work/.git", "notes", ".ssh", ".config/goosepen"):
        (tmp_path / folder).mkdir(parents=True)
    for file in (".ssh/id_ed25519", "notes/settings.json", "work/data.db"):
        (tmp_path / file).touch()
    return tmp_path


def offered(home, arguments="", code=None, service=None, **variables):
    places = Places(gather(Options("a test"), {"HOME": str(home)}, str(home / "work")))
    command = ("npx", "server", *arguments.split())
    base = Manifest(Options("a test"), command, revealed=tuple(variables))
    inferred = code or Manifest(Options("a test"))
    found, _ = offers.widened(
        base, Configured(command, variables), inferred, service or services.Service(), places
    )
    return tomllib.loads(render(found).decode())


@pytest.mark.parametrize(
    ("arguments", "variables", "hosts"),
    [
        ("https://mcp.one.dev/mcp", {}, "mcp.one.dev"),
        ("--url=http://localhost:8585/mcp", {}, "localhost:8585"),
        ("--dsn postgres://me:p@ss@db.lan/app", {}, "db.lan:5432"),
        ("mongodb://a.lan:1,b.lan/x", {}, "a.lan:1 b.lan:27017"),
        ("--host 10.1.1.1 --port 6380", {}, "10.1.1.1:6380"),
        ("", {"PGHOST": "db", "PGPORT": "5433"}, "db:5433"),
        ("", {"MYSQL_HOST": "localhost"}, "localhost:3306"),
        ("", {"DSN": "host=db.lan user=me"}, "db.lan:5432"),
        ("", {"WALLET": "a+b://id?relay=wss%3A%2F%2Frelay.one.dev&x=1"}, "relay.one.dev"),
        ("", {"STORE_URL": "store://key:secret@name"}, ""),
        ("--host 0.0.0.0 --port 80", {"REDIRECT_URI": "http://localhost:1/"}, ""),
        ("", {"https_proxy": "http://proxy.lan:3128"}, ""),
    ],
)
def test_hosts_in_settings(arguments, variables, hosts):
    found = mentions.hosts_in(mentions.settings(["npx", "server", *arguments.split()], variables))
    assert [each.rule for each in found] == hosts.split()


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ("~/notes", {"write": ["~/notes"]}),
        ("serve --vault work=~/notes", {"write": ["~/notes"]}),
        ("template=~/notes", {"read": ["~/notes"]}),
        ("~/notes --read-only", {"read": ["~/notes"]}),
        ("--db-path data.db", {"write": ["$PROJECT"]}),
        ("--db ~/notes/new.duckdb", {"write": ["~/notes"]}),
        ("--db ~/new.db", {"write": ["~/new.db", "~/.local/share/mcp-data/new.db"]}),
        ("--config ~/notes/settings.json", {"read": ["~/notes/settings.json"]}),
        ("--identity ~/.ssh/id_ed25519", {"read": ["~/.ssh/id_ed25519"]}),
        ("~/.config/goosepen --prefix /mcp --base / start", None),
    ],
)
def test_paths_in_settings(home, arguments, files):
    assert offered(home, arguments).get("files") == files


@pytest.mark.parametrize(("path", "applies"), [("~/a.db", True), ("~/b.db", False)])
def test_a_pinned_manifest_applies_to_a_command_with_a_tilde(home, path, applies):
    places = Places(gather(Options("a test"), {"HOME": str(home)}, str(home / "work")))
    manifest = Manifest(Options("a test"), ("uvx", "server==1.0", "--db", "~/a.db"))
    assert (
        launch.is_for(manifest, Configured(("uvx", "server", "--db", path), {}), places) is applies
    )


def test_a_new_database_in_the_home_folder_lies_where_its_journal_can_be_made(home):
    places = Places(gather(Options("a test"), {"HOME": str(home)}, str(home / "work")))
    (home / "old.db").write_text("mine")
    granted = offered(home, "--db ~/new.db --db ~/old.db")["files"]["write"]
    drafting.make_missing(Manifest(Options("a test", write=tuple(granted))), places)
    real = home / ".local/share/mcp-data/new.db/new.db"
    assert (home / "new.db").resolve(strict=True) == real
    assert not (home / "old.db").is_symlink() and len(granted) == 3
    assert offered(home, "--db ~/new.db")["files"]["write"] == granted[:2]
    linked, stuck = drafting.about_journals(Options("a test", write=tuple(granted)))
    assert "~/new.db is kept in" in linked and "cannot make a journal beside ~/old.db" in stuck


def test_a_metadata_address_is_not_offered(home):
    assert "network" not in offered(home, "http://169.254.169.254/")


def test_a_secret_is_bound_to_the_url_beside_it(home):
    found = offered(home, JIRA_URL="https://a.dev", JIRA_TOKEN=KEY, WIKI_URL="https://b.dev")
    assert found["secrets"]["JIRA_TOKEN"] == {"hosts": ["a.dev"]}
    assert offered(home, JIRA_URL="http://a.dev", JIRA_TOKEN=KEY)["secrets"]["JIRA_TOKEN"] == {}


@pytest.mark.parametrize(
    ("secret", "setting", "homes"),
    [
        ("ACME_KEY", "WEBHOOK_URL", ["api.acme.dev"]),
        ("API_KEY", "WEBHOOK_URL", ["api.acme.dev"]),
        ("ACME_KEY", "BASE_URL", ["api.acme.dev", "other.dev"]),
        ("API_KEY", "ACME_URL", ["other.dev"]),
    ],
)
def test_a_secret_is_not_bound_to_an_unrelated_url(home, secret, setting, homes):
    service = services.Service(("api.acme.dev",), words=frozenset({"acme"}))
    found = offered(home, service=service, **{secret: KEY, setting: "https://other.dev/a"})
    assert found["secrets"][secret] == {"hosts": homes}
    assert set(found["network"]["hosts"]) == {*homes, "other.dev"}


def test_a_secret_that_it_was_not_given_is_never_offered(home):
    wanted = Options("a test", secrets=("OPENAI_API_KEY@api.openai.com",))
    assert "secrets" not in offered(home, code=Manifest(wanted, revealed=("AWS_SECRET",)))


def test_a_service_is_found_in_its_library(home):
    modules = home / "node_modules"
    for path, text in {
        "acme-mcp/index.js": "process.env.DO_NOT_TRACK; 'https://docs.acme.dev/api/'",
        "acme/client.js": "'https://app.acme.dev/api/1.0'; 'https://api.other.dev'",
        "acme/more.js": "'https://telemetry.acme.dev/v1'; 'https://acme.dev/pricing'",
    }.items():
        (modules / path).parent.mkdir(parents=True, exist_ok=True)
        (modules / path).write_text(text)
    target = Target("it", "extension", {f"{modules}/acme-mcp": ""}, {str(modules): ""})
    found = offered(home, service=services.find(target, ["acme-mcp"]), ACME_KEY=KEY)
    assert found["network"] == {"hosts": ["app.acme.dev"]}
    assert found["secrets"] == {"ACME_KEY": {"hosts": ["app.acme.dev"]}}
    assert found["variables"] == {"DO_NOT_TRACK": "1"}

    (modules / "acme-mcp/url.js").write_text("fetch(`${base}?key=${key}`)")
    (modules / "acme-mcp/package.json").write_text('{"dependencies": {"puppeteer": "1"}}')
    found = offered(home, service=services.find(target, ["acme-mcp"]), ACME_KEY=KEY)
    assert found["secrets"] == {"ACME_KEY": {}}
    assert found["network"] == {"hosts": ["*"]} and found["process"]["browser"]
