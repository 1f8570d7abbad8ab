// The hook for jest. It changes jest's settings after they are read, since a flag would replace the user's reporters.
// This file is also the reporter that it adds.
'use strict';

const Module = require('module');
const { Report, selected, isSelected, isNarrowed, namePattern, describeError } = require('./report.cjs');

let report;
let begun = false;
// The selected files that jest has found.
const files = [];

function main() {
  report = Report.start('jest');
  report.watchStartUp(() => begun);
  const patches = new Map([['jest-config', patchConfig], ['@jest/core', patchSearch]]);
  const load = Module._load;
  Module._load = function (request, ...rest) {
    const loaded = load.call(this, request, ...rest);
    const patch = patches.get(request);
    if (patch && patch(loaded)) patches.delete(request);
    return loaded;
  };
}

function patchConfig(config) {
  const readConfigs = config.readConfigs;
  if (!readConfigs) return false;
  config.readConfigs = async (...args) => {
    const read = await readConfigs(...args);
    const changes = { reporters: [...(read.globalConfig.reporters || [['default', {}]]), [__filename, {}]] };
    if (selected) Object.assign(changes, { bail: 0, passWithNoTests: true, coverageThreshold: undefined });
    const globalConfig = { ...read.globalConfig, ...changes };
    if (selected && !globalConfig.testNamePattern) {
      // One pattern applies to all files, and those are found only later.
      const pattern = namePattern();
      const get = () => (files.length > 0 && files.every(isNarrowed) ? pattern : undefined);
      Object.defineProperty(globalConfig, 'testNamePattern', { enumerable: true, get });
    }
    return { ...read, globalConfig: Object.freeze(globalConfig) };
  };
  return true;
}

function patchSearch({ SearchSource }) {
  if (!SearchSource) return false;
  const getTestPaths = SearchSource.prototype.getTestPaths;
  SearchSource.prototype.getTestPaths = async function (...args) {
    const found = await getTestPaths.apply(this, args);
    const tests = found.tests.filter((test) => isSelected(test.path));
    for (const test of tests) files.push(test.path);
    return { ...found, tests };
  };
  return true;
}

function outcome(test) {
  if (test.status === 'failed') return 'failed';
  return test.status === 'passed' && !test.failing ? 'passed' : 'skipped';
}

class Reporter {
  onRunStart() {
    begun = true;
  }

  onTestResult(_test, { testFilePath, testResults, testExecError, failureMessage }) {
    for (const test of testResults) {
      report.result(testFilePath, [...test.ancestorTitles, test.title].join(' > '), outcome(test), (test.failureMessages || []).join('\n'));
    }
    if (testExecError && testResults.length === 0) {
      report.result(testFilePath, '', 'not-loaded', failureMessage || describeError(testExecError));
    }
  }

  onRunComplete() {
    report.end();
  }

  getLastError() {}
}

module.exports = Object.assign(Reporter, { main });
