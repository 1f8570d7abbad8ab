// The hook for vitest. It adds vitest-reporter.mjs, which does its work through the class below.
'use strict';

const path = require('path');
const { pathToFileURL } = require('url');
const { Report, selected, isSelected, isNarrowed, namePattern, describeError } = require('./report.cjs');

// Vitest loads a reporter with its own module loader, which would not share this file's variables.
const reporterKey = Symbol.for('landfall.vitest');
const reporterFile = path.join(__dirname, 'vitest-reporter.mjs');
// The pattern that narrowByName has set for a file.
const patterns = new Map();

function main(script) {
  const args = process.argv.slice(2);
  if (['bench', 'init', 'list', 'complete'].includes(args[0])) return;
  const report = Report.start('vitest');
  const reporter = new Reporter(report, path.dirname(script), args.some((arg) => /^--reporter(=|$)/.test(arg)));
  report.watchStartUp(() => reporter.begun);
  process[reporterKey] = reporter;
  const end = args.includes('--') ? process.argv.indexOf('--') : process.argv.length;
  process.argv.splice(end, 0, `--reporter=${reporterFile}`);
}

class Reporter {
  constructor(report, home, hasReporterFlag) {
    Object.assign(this, { report, home, hasReporterFlag, begun: false });
  }

  async onInit(vitest) {
    this.vitest = vitest;
    if (selected) narrow(vitest);
    if (!this.hasReporterFlag) await this.restoreReporters(vitest);
  }

  // The flag that adds this reporter replaces those of the config file, so they are made here.
  async restoreReporters(vitest) {
    const load = (file) => import(pathToFileURL(path.join(this.home, 'dist', file)).href);
    const builtIn = (await load('node.js')).ReportersMap || (await load('reporters.js')).ReportersMap;
    const configured = await this.configuredReporters(vitest);
    for (const entry of configured.length > 0 ? configured : ['default']) {
      let [reporter, options] = [].concat(entry);
      if (typeof reporter === 'string') {
        const id = reporter === 'html' ? '@vitest/ui/reporter' : reporter;
        const Class = builtIn[id] || (await (vitest.import ? vitest.import(id) : vitest.runner.executeId(id))).default;
        reporter = new Class(options || {});
      }
      vitest.reporters.push(reporter);
      await reporter.onInit?.(vitest);
    }
  }

  async configuredReporters(vitest) {
    const { test, configFile, mode } = (vitest.vite || vitest.server).config;
    const reporters = [].concat(test?.reporters || []);
    if (!reporters.flat().includes(reporterFile)) return reporters;
    // From version 5, the flag has already replaced them there too.
    if (!configFile) return [];
    const vite = await import(pathToFileURL(require.resolve('vite', { paths: [this.home] })).href);
    const loaded = await vite.loadConfigFromFile({ command: 'serve', mode }, configFile, undefined, 'silent');
    return [].concat(loaded?.config.test?.reporters || []);
  }

  // Vitest calls onTestRunStart and onTestRunEnd from version 3, and the other two before version 4.
  onTestRunStart() {
    this.begun = true;
  }

  onPathsCollected() {
    this.begun = true;
  }

  onFinished() {
    this.onTestRunEnd();
  }

  onTestRunEnd() {
    if (this.report.closed) return;
    for (const file of this.vitest.state.getFiles()) {
      const before = this.report.count;
      this.reportTasks(file.filepath, file, [], setUpErrorsOf(file));
      if (this.report.count === before && file.result?.state === 'fail') this.report.result(file.filepath, '', 'not-loaded', errorsOf(file));
    }
    if (this.report.count > 0) return this.report.end();
    // An error in a global set-up file is printed only after this.
    this.begun = false;
    this.report.isEmptyRun = true;
  }

  // Vitest gives the tests that a failed beforeAll has stopped as skipped. Here they have failed, as they do in jest.
  reportTasks(file, suite, titles, setUpErrors) {
    for (const task of suite.tasks) {
      const name = [...titles, task.name];
      const state = task.result?.state;
      if (task.type === 'suite') this.reportTasks(file, task, name, setUpErrors || setUpErrorsOf(task));
      else if (state === 'fail') this.report.result(file, name.join(' > '), 'failed', errorsOf(task));
      else if (state === 'pass') this.report.result(file, name.join(' > '), task.fails ? 'skipped' : 'passed');
      else if (state === 'run') this.report.result(file, name.join(' > '), 'failed', 'The process ended during this test.');
      else if (patterns.get(file)?.test(name.join(' ')) === false) continue;
      else if (setUpErrors && task.mode !== 'todo') this.report.result(file, name.join(' > '), 'failed', setUpErrors);
      else if (state === 'skip' || task.mode !== 'run') this.report.result(file, name.join(' > '), 'skipped');
    }
  }
}

function errorsOf(task) {
  return (task.result?.errors || []).map((error) => [describeError(error), error.diff].filter(Boolean).join('\n')).join('\n');
}

function setUpErrorsOf(suite) {
  return suite.result?.hooks?.beforeAll === 'run' ? errorsOf(suite) : '';
}

function narrow(vitest) {
  for (const config of [vitest.config, ...vitest.projects.map((project) => project.config)]) {
    Object.assign(config, { passWithNoTests: true, bail: 0 });
  }
  for (const coverage of [vitest.config.coverage, vitest.coverageProvider?.options]) {
    if (coverage) coverage.thresholds = undefined;
  }
  for (const project of vitest.projects) {
    const glob = project.globTestFiles;
    const hasPattern = vitest.config.testNamePattern || project.config.testNamePattern;
    project.globTestFiles = async function (...args) {
      const found = await glob.apply(this, args);
      const lists = Array.isArray(found) ? [found] : [found.testFiles, found.typecheckTestFiles];
      const [testFiles, typecheckTestFiles = []] = lists.map((files) => files.filter(isSelected));
      if (!hasPattern) narrowByName(project, [...testFiles, ...typecheckTestFiles]);
      return Array.isArray(found) ? testFiles : { ...found, testFiles, typecheckTestFiles };
    };
  }
}

// One pattern applies to all files of a project.
function narrowByName(project, files) {
  // Some versions put the title of an outermost suite before a test's name.
  const source = namePattern(undefined, '(?:^| )');
  if (!source || files.length === 0 || !files.every(isNarrowed)) return;
  project.config.testNamePattern = new RegExp(source);
  for (const file of files) patterns.set(file, project.config.testNamePattern);
}

module.exports = { main };
