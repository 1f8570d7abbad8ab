// Loaded through NODE_OPTIONS by every Node.js process of the command. It loads the hook of the runner that the
// process is, if it is one.
'use strict';

const env = process.env;
if ((env.LANDFALL_HOOKS === __dirname && !env.PYTEST_CURRENT_TEST) || env.LANDFALL_HOOKS_CHILD) {
  if (require('worker_threads').isMainThread) loadHook();
}

function loadHook() {
  const { settings, real } = require('./report.cjs');
  const script = process.argv[1] ? real(process.argv[1]) : '';
  if (env.LANDFALL_HOOKS_CHILD) {
    const handover = JSON.parse(env.LANDFALL_HOOKS_CHILD);
    require(`./${handover.runner}.cjs`).child(handover, script);
    return;
  }
  const runner = recognise(script);
  if (settings.runners.includes(runner)) require(`./${runner}.cjs`).main(script);
}

function recognise(script) {
  if (process.execArgv.includes('--test')) return 'node';
  if (/\/(jest(-cli)?\/bin\/jest\.js|react-scripts\/scripts\/test\.js)$/.test(script)) return 'jest';
  if (/\/vitest\/vitest\.mjs$/.test(script)) return 'vitest';
  if (/\/mocha\/bin\/_?mocha(\.js)?$/.test(script)) return 'mocha';
  return '';
}
