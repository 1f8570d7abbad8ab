// The hook for mocha. It wraps Mocha's methods, since mocha allows only one reporter.
'use strict';

const fs = require('fs');
const path = require('path');
const { Report, selected, isSelected, names, isNarrowed, namePattern, describeError } = require('./report.cjs');

function main(script) {
  const report = Report.start('mocha');
  // Given a flag for Node.js, mocha does its work in a child process, which then continues this report.
  process.env.LANDFALL_HOOKS_CHILD = JSON.stringify({ runner: 'mocha', report: report.file, parent: process.pid });
  hook(report, path.resolve(script, '../../lib'));
}

function child(handover, script) {
  delete process.env.LANDFALL_HOOKS_CHILD;
  if (handover.parent === process.ppid && /\/lib\/cli\/(cli|index)\.c?js$/.test(script)) {
    hook(new Report(handover.report), path.resolve(script, '../..'));
  }
}

function hook(report, lib) {
  const Mocha = require(['mocha.cjs', 'mocha.js'].map((name) => path.join(lib, name)).find(fs.existsSync));
  const { loadFilesAsync, run, ui } = Mocha.prototype;
  const { statSync } = fs;
  const size = statSync(report.file).size;
  // The first Mocha to load or run files is the command's. Any other belongs to a test.
  let top;
  let hasUnloadedFile = false;
  const isTop = (mocha) => {
    delete process.env.LANDFALL_HOOKS_CHILD;
    top = top || mocha;
    return top === mocha;
  };
  const wasContinuedByChild = () => statSync(report.file, { throwIfNoEntry: false })?.size !== size;
  report.watchStartUp(() => Boolean(top) || wasContinuedByChild());

  Mocha.prototype.loadFilesAsync = async function (...args) {
    if (!isTop(this)) return loadFilesAsync.apply(this, args);
    const files = this.files;
    let current;
    this.suite.on('pre-require', (_context, file) => (current = file));
    try {
      // Files that are not selected are loaded too, since they may hold root hooks or set globals.
      for (;;) {
        try {
          return await loadFilesAsync.apply(this, args);
        } catch (error) {
          if (isSelected(current) || !current) {
            hasUnloadedFile = true;
            report.result(current, '', 'not-loaded', describeError(error));
            if (selected) console.error(error);
          }
          if (!selected || !current) {
            report.end();
            throw error;
          }
          prune(this.suite, (test) => test.file !== current);
          this.files = this.files.slice(this.files.findIndex((file) => path.resolve(file) === path.resolve(current)) + 1);
          // An error inside describe() leaves the interface in that suite.
          ui.call(this, this.options.ui);
        }
      }
    } finally {
      this.files = files;
    }
  };

  Mocha.prototype.run = function (done) {
    if (!isTop(this)) return run.call(this, done);
    if (selected) {
      this.options.bail = this.options.failZero = false;
      if (this.options.parallel) this.files = this.files.filter(isSelected);
      prune(this.suite, (test) => isSelected(test.file));
      pruneByName(this.suite);
      stopBailing(this.suite);
    }
    listen(Mocha.Runner, report);
    return run.call(this, (failures) => done?.(failures || Number(hasUnloadedFile)));
  };
}

function pruneByName(root) {
  const source = namePattern();
  // Removing an it.only would let others run. A hook that has failed is reported as a test, and runs only with one.
  if (!source || root.hasOnly() || names.some((name) => /"(before|after) (all|each)" hook/.test(name))) return;
  const pattern = new RegExp(source);
  prune(root, (test) => !isNarrowed(test.file) || pattern.test(nameOf(test)));
}

// Removes the tests for which keep is false, and the suites left empty by that.
function prune(suite, keep) {
  suite.tests = suite.tests.filter(keep);
  suite.suites = suite.suites.filter((inner) => prune(inner, keep));
  suite._onlyTests = suite._onlyTests.filter((test) => suite.tests.includes(test));
  suite._onlySuites = suite._onlySuites.filter((inner) => suite.suites.includes(inner));
  return suite.tests.length + suite.suites.length > 0;
}

function stopBailing(suite) {
  suite.bail(false);
  suite.suites.forEach(stopBailing);
}

// Reports the events of the next Runner that starts.
function listen(Runner, report) {
  const emit = Runner.prototype.emit;
  let top;
  Runner.prototype.emit = function (event, test, error) {
    if (event === 'start' && !top) top = this;
    if (this === top) {
      if (event === 'test') report.running(fileOf(test), nameOf(test));
      if (event === 'pass') report.result(fileOf(test), nameOf(test), 'passed');
      if (event === 'pending') report.result(fileOf(test), nameOf(test), 'skipped');
      if (event === 'fail' && (test.type === 'test' || test.type === 'hook')) report.result(fileOf(test), nameOf(test), 'failed', describeError(error));
      else if (event === 'fail') report.result(error?.file || test.file, '', 'not-loaded', describeError(error));
      if (event === 'end') report.end();
    }
    return emit.apply(this, arguments);
  };
}

function fileOf(test) {
  return test.file || test.ctx?.currentTest?.file || test.parent?.file;
}

function nameOf(test) {
  return test.titlePath().join(' > ');
}

module.exports = { main, child };
