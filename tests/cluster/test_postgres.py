"""Reaching the database, setting it up, and its locks."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.config.database import PASSWORD_VARIABLE
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.errors import PostsiftError
from spam_model.store.history import retention
from spam_model.store.lists import LISTS_FILE, ListEntry
from spam_model.store.postgres import schema
from spam_model.store.postgres.address import DatabaseAddress
from spam_model.store.postgres.store import SharedStore
from tests.control.test_finding import row
from tests.support.cluster import Server
from tests.support.daemon import wait_until
from tests.support.postgres import AS_NOBODY, PASSWORD
from tests.support.samples import HAM
from tests.support.sorted_mail import refusal, run

SECRET = "hunter2"


@pytest.fixture(scope="module")
def locked(postgres):
    return postgres.new_database("locked")


def configured(folder, text):
    (folder / "postsift.toml").write_text(f'state = "state"\n{text}')
    return folder / "postsift.toml"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann@db.example:5433/mail?sslmode=verify-full&sslrootcert=/etc/ca.pem",
        "postgresql://one.example:5432,[2001:db8::1]:5433/mail",
        "postgresql:///mail?host=/run/postgresql",
        "postgresql://%2Frun%2Fpostgresql/mail",
    ],
)
def test_a_url_passes_through(url):
    assert DatabaseAddress.parse(url.replace("postgresql:", "Postgres:")).url == url


@given(st.text("ab1:@/?&=%# ", max_size=4), st.text("ab1:@/?&=%# ", max_size=4))
def test_no_password_in_a_url_is_ever_shown(before, after):
    try:
        address = DatabaseAddress.parse(f"postgresql://ann:{before}{SECRET}{after}@db.example/mail")
    except ValueError as error:
        assert SECRET not in str(error)
    else:
        assert str(address) == "postgresql://ann@db.example/mail" and SECRET not in repr(address)


@pytest.mark.parametrize(
    "ending",
    ["&password=", ";password=", "?sslmode=disable?password=", "?pwd=", "?password=a&x", "/%ff"],
)
def test_a_mistyped_url_gives_a_clear_error_and_no_password(tmp_path, locked, ending):
    config = configured(tmp_path, f'database = "{locked}{ending}{SECRET}"')
    assert SECRET not in refusal(run("block", "list", "--config", config))


@pytest.mark.parametrize(
    "content", ["{}", "{}\n", "\ufeff{}\r\n\r\n"], ids=["bare", "a line", "from Windows"]
)
def test_the_password_comes_from_a_file(tmp_path, locked, content):
    (tmp_path / "password").write_text(content.format(PASSWORD), encoding="utf-8")
    config = configured(tmp_path, f'database = "{locked}"\ndatabase_password_file = "password"')
    assert site_store(load_settings(config)).lists.in_force() == []


@pytest.mark.parametrize("variable", [PASSWORD_VARIABLE, "PGPASSWORD", None])
def test_the_password_comes_from_the_environment_or_the_url(
    tmp_path, locked, monkeypatch, variable
):
    url = f"{locked}?application_name={variable}"
    if variable:
        monkeypatch.setenv(variable, PASSWORD)
    else:
        url += f"&password={quote(PASSWORD, safe='')}"
    assert (
        run("block", "list", "--config", configured(tmp_path, f'database = "{url}"')).exit_code == 0
    )


@pytest.mark.parametrize("place", ["file", "variable", "url", "option", "bad url"])
def test_a_wrong_password_is_never_shown(tmp_path, locked, monkeypatch, place):
    url, config = locked, ""
    if place == "file":
        (tmp_path / "password").write_text(SECRET)
        config = f'database_password_file = "{tmp_path}/password"'
    elif place == "variable":
        monkeypatch.setenv(PASSWORD_VARIABLE, SECRET)
    elif place == "option":
        url += f"?password={SECRET}"
    else:
        url = url.replace("@", f":{SECRET}@" if place == "url" else f":a@{SECRET}@")
    server = Server(tmp_path / "mx", url, config)
    said = ""
    if place != "bad url":
        with server:
            server.wait_for_log("password authentication failed", 2)
            said = server.log() + server.run("status").output + str(server.metrics())
            said += "".join(path.read_text() for path in server.state.rglob("*.json"))
    for words in (["status", "--json"], ["doctor"], ["history"], ["block", "add", "a.example"]):
        said += server.run(*words).output
    assert SECRET not in said and not (server.state / "lists.sqlite").exists()
    assert ("expected a URL" if place == "bad url" else "authentication failed") in said


def test_tls_options_pass_through(tmp_path, own_postgres, require):
    require("openssl")
    for name in ("server", "other"):
        command = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=db"
        )
        command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        subprocess.run(
            command.split(), cwd=own_postgres.data, check=True, capture_output=True, **AS_NOBODY
        )

    def tried(authority):
        options = f"?sslmode=verify-full&sslrootcert={own_postgres.data}/{authority}.crt"
        return run(
            "block",
            "list",
            "--config",
            configured(tmp_path, f'database = "{own_postgres.url}{options}"'),
        )

    assert "does not support SSL" in tried("server").stderr
    own_postgres.sql("ALTER SYSTEM SET ssl = on")
    own_postgres.sql("SELECT pg_reload_conf()")
    wait_until(lambda: tried("server").exit_code == 0)
    assert "certificate verify failed" in tried("other").stderr
    if AS_NOBODY:  # libpq looks for a client's certificate in the home folder, and root's is closed
        with tempfile.TemporaryDirectory() as top, pytest.MonkeyPatch.context() as patch:
            Path(top).chmod(0o755)
            patch.setenv("HOME", str(tmp_path))
            url = f"{own_postgres.url}?sslmode=require"
            with Server(Path(top, "mx"), url, "user = 'nobody'") as server:
                server.scan(HAM)
                wait_until(lambda: server.rows("history") or "out of step" in server.log())
                assert "out of step" not in server.log()


def test_a_database_that_cannot_hold_all_text_is_refused(tmp_path, postgres):
    url = postgres.new_database(options="ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with pytest.raises(PostsiftError, match="--encoding UTF8"):
        SharedStore(tmp_path, DatabaseAddress.parse(url)).lists.in_force()


def test_servers_that_start_together_set_it_up_once(shared):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: shared.secret.read(), range(8)))) == 1


def with_step(monkeypatch, step):
    later = LISTS_FILE._replace(
        schema=LISTS_FILE.schema._replace(steps=(*LISTS_FILE.schema.steps, step))
    )
    monkeypatch.setattr(schema, "KINDS", [later if k == LISTS_FILE else k for k in schema.KINDS])


def test_a_later_step_runs_once_and_the_older_release_then_says_so(shared, monkeypatch):
    shared.lists.add([ListEntry("example.net")])
    with monkeypatch.context() as later:
        with_step(later, "ALTER TABLE entries ADD user TEXT; UPDATE entries SET note = note || 'x'")
        with ThreadPoolExecutor(4) as pool:
            notes = set(pool.map(lambda _: shared.lists.in_force()[0].note, range(4)))
    assert notes == {"x"}
    with pytest.raises(PostsiftError, match=r"newer schema.*Upgrade postsift"):
        shared.lists.in_force()


def test_a_step_that_fails_changes_nothing(shared, monkeypatch):
    shared.lists.add([ListEntry("example.net")])
    with monkeypatch.context() as later, pytest.raises(PostsiftError):
        with_step(later, "DELETE FROM entries; not SQL")
        shared.lists.in_force()
    assert len(shared.lists.in_force()) == 1


def test_one_server_at_a_time_has_a_job(shared):
    with shared.turn("fit") as first, shared.turn("fit") as second, shared.turn("other") as third:
        assert (first, second, third) == (True, False, True)
    with shared.turn("fit") as later:
        assert later


def test_a_restore_that_waits_for_a_backup_holds_up_no_server(tmp_path, shared):
    def restore():
        with shared.database.alone():
            return True

    impatient = SharedStore(tmp_path, shared.database.address, wait_seconds=2)
    with ThreadPoolExecutor(1) as pool, shared.parts[LISTS_FILE].reading() as backup:
        restoring = pool.submit(restore)
        wait_until(lambda: backup.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        assert impatient.lists.add([ListEntry("example.net")]) and not restoring.done()
    assert restoring.result()


def test_a_connection_that_the_server_has_ended_is_replaced(shared, postgres):
    shared.lists.in_force()
    name = shared.place.rpartition("/")[2]
    postgres.sql(
        f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    assert shared.lists.in_force() == []


def test_a_long_expiry_goes_in_slices(shared, monkeypatch):
    monkeypatch.setattr(retention, "SLICE_ROWS", 3)
    shared.history.add([row(str(hours), hours, 0) for hours in range(0, 100, 5)], None)
    shared.history.add([], 1)
    assert [each.id for each in shared.history.find(99)] == ["0", "5", "10", "15", "20"]


def test_a_command_without_the_servers_config_does_not_write_beside_the_database(
    tmp_path, database_url
):
    with Server(tmp_path / "mx", database_url) as server:
        result = run("block", "add", "example.net", "--state", server.state)
    assert result.exit_code == 1 and "`database` is not set" in result.stderr
