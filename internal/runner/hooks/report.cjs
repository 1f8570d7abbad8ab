// What the hooks for Node.js share: the settings, and the writer of the format that record.go describes.
'use strict';

// Tests replace these with fakes, so they are taken before any test is loaded.
const { openSync, writeSync, readFileSync, realpathSync, unlinkSync } = require('fs');
const { stringify } = JSON;
const path = require('path');
const { inspect } = require('util');

const maxOutputs = 200;
const maxText = 64 * 1024;
// Linux allows 128 KiB in one argument.
const maxPattern = 100 * 1024;

const settings = JSON.parse(readFileSync(path.join(__dirname, 'settings.json'), 'utf8'));
const selected = settings.select && new Set(settings.select);
const narrowed = new Set(settings.only.files);
const names = settings.only.names || [];
const realPaths = new Map();

// Returns an absolute path without symbolic links.
function real(file) {
  if (!realPaths.has(file)) {
    const absolute = file.startsWith('file:') ? require('url').fileURLToPath(file) : path.resolve(file);
    try {
      realPaths.set(file, realpathSync(absolute));
    } catch {
      realPaths.set(file, absolute);
    }
  }
  return realPaths.get(file);
}

function isSelected(file) {
  return !selected || (Boolean(file) && selected.has(real(file)));
}

// Says whether a file's tests may be left out unless they have one of the names.
function isNarrowed(file) {
  return Boolean(file) && narrowed.has(real(file));
}

function literal(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replaceAll('\0', '\\x00');
}

// Returns the source of a pattern for these names from a report, or undefined if it would be too long. It also matches
// titles that a space joins, as runners do, and the working copy's path where the report has a dot.
function namePattern(list = names, start = '^') {
  const dot = `(?:${['.', ...settings.dirs].map(literal).join('|')})`;
  const sources = list.map((name) => literal(name).replace(/ >(?= )/g, '(?: >)?').replace(/\\\.(?![\w-])/g, () => dot));
  const source = `${start}(?:${sources.join('|')})$`;
  return Buffer.byteLength(source) <= maxPattern ? source : undefined;
}

function clip(text) {
  return text.length <= maxText ? text : `${text.slice(0, maxText / 2)}\n[…]\n${text.slice(-maxText / 2)}`;
}

function describeError(error) {
  if (!error || typeof error.stack !== 'string') return typeof error === 'string' ? error : (error && error.message) || inspect(error);
  const stack = error.stack.replace(/\n +at (.*\()?node:.*/g, ''); // Frames inside Node.js say nothing about the test.
  return stack.includes(error.message) ? stack : `${error.message}\n${stack}`;
}

class Report {
  constructor(file) {
    this.file = file;
    this.descriptor = openSync(file, 'a');
    this.count = 0;
    this.failures = 0;
    this.closed = false;
    // Set for a run that found no tests. Only its exit status says whether that is an error.
    this.isEmptyRun = false;
  }

  // Begins the report of this process, and hides the hooks from the processes that it starts.
  static start(runner) {
    const report = new Report(path.join(__dirname, 'reports', `${Date.now()}-${process.pid}.${runner}`));
    report.write({
      kind: 'start',
      dir: process.cwd(),
      args: [process.execPath, ...process.execArgv, ...process.argv.slice(1)],
      env: Object.entries(process.env).map(([name, value]) => `${name}=${value}`),
    });
    delete process.env.LANDFALL_HOOKS;
    for (const { name, text, separator } of settings.additions) {
      // A runner's own child processes may need the preloaded script, which does nothing in any other.
      if (name === 'NODE_OPTIONS' || !process.env[name]) continue;
      const rest = process.env[name].replace(text + separator, '').replace(separator + text, '').replace(text, '');
      if (rest) process.env[name] = rest;
      else delete process.env[name];
    }
    return report;
  }

  write(record) {
    if (!this.closed) writeSync(this.descriptor, `${stringify(record)}\n`);
  }

  running(file, name) {
    this.write({ kind: 'running', file: file && real(file), name: clip(name) });
  }

  // Without a file, the result belongs to the folder in which the runner was started.
  result(file, name, outcome, output) {
    const keepsOutput = (outcome === 'failed' || outcome === 'not-loaded') && ++this.failures <= maxOutputs;
    const place = file ? { file: real(file) } : { suite: process.cwd() };
    this.count++;
    this.write({ kind: 'result', ...place, name: clip(name), outcome, output: keepsOutput ? clip(String(output || '')) : undefined });
  }

  problem(problem) {
    this.write({ kind: 'problem', problem });
  }

  end() {
    this.write({ kind: 'end', count: this.count });
    this.closed = true;
  }

  // Takes back the report of a process that was not asked to run tests.
  discard() {
    this.closed = true;
    unlinkSync(this.file);
  }

  // Reports a runner that fails before it has begun as not loaded, with what it printed as the reason.
  watchStartUp(hasBegun) {
    let printed = '';
    const write = process.stderr.write;
    process.stderr.write = function (chunk, ...rest) {
      if (!hasBegun()) printed = clip(printed + chunk);
      return write.call(this, chunk, ...rest);
    };
    process.on('uncaughtExceptionMonitor', (error) => {
      printed = clip(printed + describeError(error));
    });
    process.on('exit', (status) => {
      if (this.closed || hasBegun()) return;
      if (status === 0 && !this.isEmptyRun) return this.discard();
      if (status !== 0) this.result('', '', 'not-loaded', printed);
      this.end();
    });
  }
}

module.exports = { Report, settings, selected, isSelected, names, isNarrowed, namePattern, real, clip, describeError };
