"""The hook for pytest. It writes the format that record.go describes."""

import json
import os
import re
import sys
import time
import traceback

import pytest

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
MAX_OUTPUTS = 200
MAX_TEXT = 64 * 1024
NO_TESTS_COLLECTED = 5


def clip(text):
    if len(text) <= MAX_TEXT:
        return text
    return text[: MAX_TEXT // 2] + "\n[...]\n" + text[-MAX_TEXT // 2 :]


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config, args):
    # The variable is gone in a pytest that a test starts, and in the workers of xdist.
    if os.environ.get("LANDFALL_HOOKS") != FOLDER or "PYTEST_CURRENT_TEST" in os.environ:
        yield
        return
    with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as file:
        settings = json.load(file)
    reporter = Reporter(early_config, {key: settings[key] for key in ("select", "only")})
    early_config.pluginmanager.register(reporter, "landfall-reporter")
    if settings["select"]:
        early_config.pluginmanager.register(Selection(settings), "landfall-selection")
    # The fallback would override a --junitxml in the project's settings.
    args[:] = [arg for arg in args if not arg.startswith("--junitxml=" + FOLDER)]
    hide_hooks(early_config, settings["additions"])

    outcome = yield
    if outcome.excinfo:
        error = outcome.excinfo[1]
        text = "".join(traceback.format_exception(*outcome.excinfo))
        reporter.result(str(getattr(error, "path", os.getcwd())), "", "not-loaded", "%s\n%s" % (error, text))
        reporter.end()


def hide_hooks(config, additions):
    """Hides the hooks from the processes that tests start, until pytest ends."""
    saved = {"LANDFALL_HOOKS": os.environ.pop("LANDFALL_HOOKS")}
    for addition in additions:
        name, text, separator = addition["name"], addition["text"], addition["separator"]
        # The workers of xdist need this module.
        if name == "PYTHONPATH" or text not in os.environ.get(name, ""):
            continue
        saved.setdefault(name, os.environ[name])
        rest = os.environ.pop(name).replace(text + separator, "").replace(separator + text, "").replace(text, "")
        if rest:
            os.environ[name] = rest
    config.add_cleanup(lambda: os.environ.update(saved))


def pytest_configure(config):
    settings = getattr(config, "workerinput", {}).get("landfall_settings")
    if settings and settings["select"]:
        config.pluginmanager.register(Selection(settings), "landfall-selection")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    # A test's id does not name its file if that is outside the rootdir. xdist passes this attribute on.
    (yield).get_result().landfall_file = str(getattr(item, "path", None) or item.fspath)


class Reporter:
    def __init__(self, config, worker_settings):
        self.config = config
        self.worker_settings = worker_settings
        self.count = 0
        self.failures = 0
        self.begun = False
        # The file, the outcome and the output so far of each test that has not ended.
        self.tests = {}
        self.unloaded = set()
        self.real_paths = {}
        # Tests replace these with fakes, so they are taken before any test is loaded.
        self.dumps, self.realpath, self.isfile = json.JSONEncoder().encode, os.path.realpath, os.path.isfile
        self.path = os.path.join(FOLDER, "reports", "%d-%d.pytest" % (time.time() * 1000, os.getpid()))
        self.file = open(self.path, "ab", buffering=0)
        args = getattr(sys, "orig_argv", None) or ["", "-m", "pytest", *config.invocation_params.args]
        self.write(kind="start", dir=os.getcwd(), args=[sys.executable, *args[1:]], env=["%s=%s" % pair for pair in os.environ.items()])
        config.add_cleanup(self.clean_up)

    def write(self, **record):
        if not self.file.closed:
            self.file.write((self.dumps(record) + "\n").encode())

    def place(self, path):
        if path not in self.real_paths:
            real = self.realpath(path)
            self.real_paths[path] = {"file" if self.isfile(real) else "suite": real}
        return self.real_paths[path]

    def split(self, nodeid):
        file, _, name = nodeid.partition("::")
        return os.path.join(str(getattr(self.config, "rootpath", None) or self.config.rootdir), file), clip(name)

    def result(self, path, name, outcome, output):
        self.count += 1
        self.failures += outcome in ("failed", "not-loaded")
        self.write(kind="result", name=name, outcome=outcome, output=clip(output) if self.failures <= MAX_OUTPUTS else "", **self.place(path))

    def end(self):
        self.write(kind="end", count=self.count)
        self.file.close()

    def clean_up(self):
        """Takes back the report of a pytest that ran no session, such as one for --help."""
        if not self.begun and not self.file.closed:
            os.remove(self.path)
        self.file.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        node.workerinput["landfall_settings"] = self.worker_settings

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self):
        self.begun = True

    def pytest_collectreport(self, report):
        # Each worker of xdist reports the same error.
        if not report.failed or report.nodeid in self.unloaded:
            return
        self.unloaded.add(report.nodeid)
        path, text = self.split(report.nodeid)[0], report.longreprtext
        conftest = re.search(r"^(\S*conftest\.py)(:\d+: in <module>|\", line )", text, re.MULTILINE)
        if conftest and not self.isfile(path):
            path = os.path.abspath(conftest.group(1))
        self.result(path, "", "not-loaded", text)

    def pytest_runtest_logstart(self, nodeid):
        path, name = self.split(nodeid)
        self.write(kind="running", name=name, **self.place(path))

    def pytest_runtest_logreport(self, report):
        path, name = self.split(report.nodeid)
        test = self.tests.setdefault(report.nodeid, {"path": getattr(report, "landfall_file", path), "outcome": None, "output": ""})
        if report.failed:
            test["outcome"] = "failed"
            test["output"] = clip(test["output"] + "\n".join([report.longreprtext, report.capstdout, report.capstderr]))
        elif test["outcome"] != "failed" and (report.skipped or report.passed and report.when == "call"):
            test["outcome"] = "skipped" if report.skipped or hasattr(report, "wasxfail") else "passed"
        # A test whose worker crashed has no teardown.
        if report.when not in ("setup", "call"):
            del self.tests[report.nodeid]
            if test["outcome"]:
                self.result(test["path"], name, test["outcome"], test["output"])

    def pytest_keyboard_interrupt(self, excinfo):
        # Interrupted is how pytest itself stops after a collection error, and xdist after -x.
        if excinfo.type.__name__ != "Interrupted":
            self.write(kind="problem", problem="it is cut short, since the session was interrupted")

    def pytest_internalerror(self):
        self.write(kind="problem", problem="it is cut short, since pytest had an internal error")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self):
        self.end()


def function_of(name):
    """Drops a test's parameters, whose ids can differ between runs, and the group that xdist appends."""
    return re.split(r"[\[@]", name)[0]


class Selection:
    def __init__(self, settings):
        self.files = set(settings["select"])
        self.narrowed = set(settings["only"].get("files", []))
        self.functions = {function_of(name) for name in settings["only"].get("names", [])}
        self.folders = set()
        for path in self.files:
            while os.path.dirname(path) != path:
                path = os.path.dirname(path)
                self.folders.add(path)

    def leaves_out(self, path):
        path = os.path.realpath(str(path))
        # Before version 8, pytest reaches a package's modules through its __init__.py.
        if os.path.basename(path) == "__init__.py":
            path = os.path.dirname(path)
        return path not in self.files and path not in self.folders

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config):
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        coverage = config.pluginmanager.getplugin("_cov")
        if coverage:
            coverage.options.cov_fail_under = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session):
        # pytest does not ask whether to ignore a path that the command names.
        paths = [(arg, arg.partition("::")[0]) for arg in session.config.args]
        session.config.args[:] = [arg for arg, path in paths if not (os.path.exists(path) and self.leaves_out(path))]

    if int(pytest.__version__.partition(".")[0]) >= 7:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, collection_path):
            return self.leaves_out(collection_path) or None

    else:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, path):
            return self.leaves_out(path) or None

    def keeps(self, item):
        path = os.path.realpath(str(getattr(item, "path", None) or item.fspath))
        if path not in self.files:
            return False
        # Other plugins' items can have any name.
        if path not in self.narrowed or not isinstance(item, pytest.Function):
            return True
        return function_of(item.nodeid.partition("::")[2]) in self.functions

    # Other plugins may rename the tests.
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        items[:] = filter(self.keeps, items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session):
        if session.exitstatus == NO_TESTS_COLLECTED:
            session.exitstatus = 0
