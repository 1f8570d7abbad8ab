// The hook for `node --test`. Reporters can be added only on the command line, so it starts Node.js again with one more.
// This file is also that reporter.
'use strict';

const path = require('path');
const { Report, selected, isSelected, names, isNarrowed, namePattern, real, clip, describeError } = require('./report.cjs');

const version = parseInt(process.versions.node, 10);

function main() {
  const options = [...(process.env.NODE_OPTIONS || '').split(/\s+/), ...process.execArgv];
  const count = (name) => options.filter((option) => option === name || option.startsWith(`${name}=`)).length;
  const added = [];
  const [reporters, destinations] = [count('--test-reporter'), count('--test-reporter-destination')];
  if (reporters === 0) added.push(`--test-reporter=${process.stdout.isTTY || version >= 23 ? 'spec' : 'tap'}`);
  if (reporters <= 1 && destinations === 0) added.push('--test-reporter-destination=stdout');
  else if (reporters !== destinations) return;
  added.push(`--test-reporter=${require('url').pathToFileURL(__filename)}`, '--test-reporter-destination=stderr');

  const report = Report.start('node');
  const env = { ...process.env, LANDFALL_HOOKS_CHILD: JSON.stringify({ runner: 'node', report: report.file }) };
  const args = [...process.execArgv, ...added, ...process.argv.slice(1)];
  const size = require('fs').statSync(report.file).size;
  const { status, signal, error } = require('child_process').spawnSync(process.execPath, args, { env, stdio: 'inherit' });
  if (error) throw error;
  if (signal) process.kill(process.pid, signal);
  if (status !== 0 && require('fs').statSync(report.file).size === size) {
    report.result('', '', 'not-loaded', `node --test exited with ${status} before it ran a test.`);
    report.end();
  }
  process.exit(status ?? 1);
}

let reportFile;

// Runs in the process that main starts, and in the one that this starts for each test file.
function child(handover, script) {
  const isRunner = process.execArgv.includes('--test') && !process.env.NODE_TEST_CONTEXT;
  if (isRunner) {
    reportFile = handover.report;
    if (selected) narrowProcesses();
    if (!/--(experimental-)?test-isolation[= ]none/.test(process.execArgv.join(' '))) return;
  }
  delete process.env.LANDFALL_HOOKS_CHILD;
  if (isRunner) return;
  if (!isSelected(script)) process.exit(0);
  // A process that a test forks would inherit the flag.
  if (isNarrowed(script)) process.execArgv = process.execArgv.filter((option) => option !== nameFlag());

  const report = new Report(handover.report);
  const forcesExit = process.execArgv.some((option) => option.startsWith('--test-force-exit'));
  let finished = false;
  process.on('beforeExit', () => (finished = true));
  process.on('exit', (status) => {
    if (finished || status !== 0) return;
    if (forcesExit && /at process\.exit .*\n.*node:internal\/test_runner/.test(new Error().stack)) return;
    report.problem(`it is cut short, since ${script} exited before its tests had finished`);
  });
}

// Starts no process for a file that is not selected, and tells the others the names. If Node.js starts its processes
// in another way, those that are not selected exit in child.
function narrowProcesses() {
  const { prototype } = require('child_process').ChildProcess;
  const { spawn } = prototype;
  // Node.js 20 runs the hooks of the suites that it leaves out.
  const flag = version >= 24 && nameFlag();
  prototype.spawn = function (options) {
    if (!options.envPairs?.some((pair) => pair.startsWith('NODE_TEST_CONTEXT='))) return spawn.call(this, options);
    const file = options.args.findLast((arg) => !arg.startsWith('-') && isSelected(arg));
    if (!file) return pretendToRun(this);
    // A second pattern would add to the user's.
    const hasPattern = options.args.some((arg) => arg.startsWith('--test-name-pattern'));
    if (flag && !hasPattern && isNarrowed(file)) options.args.splice(1, 0, flag);
    return spawn.call(this, options);
  };
}

// Returns the flag for the top-level tests and suites that the names begin with, since a name does not say whether a
// test or a suite encloses it, and a subtest runs only if its test does.
function nameFlag() {
  const starts = names.flatMap((name) => [...name.matchAll(/(?= > )|$/g)].map(({ index }) => name.slice(0, index)));
  const pattern = namePattern([...new Set(starts)]);
  return pattern && `--test-name-pattern=${pattern}`;
}

function pretendToRun(subprocess) {
  const { Readable } = require('stream');
  // Without a handle, kill() does nothing.
  Object.assign(subprocess, { _handle: null, exitCode: 0, stdout: Readable.from([]), stderr: Readable.from([]) });
  setImmediate(() => ['exit', 'close'].forEach((event) => subprocess.emit(event, 0, null)));
}

// Node.js treats each file as a test too, and gives its result if it has no tests or fails outside them.
function isFile({ nesting, name, file }) {
  return nesting === 0 && path.resolve(name) === file;
}

async function* reporter(events) {
  const report = new Report(reportFile);
  // The tests that enclose the next result, the names of those that have begun in each file, and what each has printed.
  const enclosing = [];
  const begun = new Map();
  const printed = new Map();
  for await (const { type, data } of events) {
    if (type === 'test:stderr' || type === 'test:stdout') printed.set(real(data.file), clip((printed.get(real(data.file)) || '') + data.message));
    if (type === 'test:start') enclosing.splice(data.nesting, Infinity, data);
    if (type === 'test:dequeue' && !isFile(data)) begun.set(data.file, [...(begun.get(data.file) || []).slice(0, data.nesting), data.name]);
    // This follows the last result. With --test-force-exit, the process may not wait for the events' end.
    if (type === 'test:plan' && data.nesting === 0) report.end();
    if (type !== 'test:pass' && type !== 'test:fail') continue;

    const chain = [...enclosing.slice(0, data.nesting), data];
    const file = data.entryFile || chain[0].file;
    const error = data.details?.error;
    const running = begun.get(data.file) || [];
    if (isFile(data)) {
      const output = printed.get(real(file)) || describeError(error);
      const hasBegun = running.length > 0 || /\bAssertionError\b/.test(output);
      if (type === 'test:fail') report.result(file, running.join(' > '), hasBegun ? 'failed' : 'not-loaded', output);
      else if (isSelected(file) && !isNarrowed(file)) report.result(file, '', 'passed');
      continue;
    }
    if (running[data.nesting] === data.name) running.length = data.nesting;
    const isExcused = [data.skip, data.todo, data.expectFailure].some((reason) => reason !== undefined && reason !== false);
    const outcome = type === 'test:fail' && (data.todo ?? false) === false ? 'failed' : isExcused ? 'skipped' : 'passed';
    if (data.details?.type === 'suite' && (outcome !== 'failed' || error?.failureType === 'subtestsFailed')) continue;
    if (selected && !process.env.LANDFALL_HOOKS_CHILD && !isSelected(file)) continue;
    report.result(file, chain.map((test) => test.name).join(' > '), outcome, error && describeError(error.cause ?? error));
  }
  report.end();
}

module.exports = Object.assign(reporter, { main, child });
