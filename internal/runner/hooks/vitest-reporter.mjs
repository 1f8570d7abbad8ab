// Gives vitest the reporter that vitest.cjs has made.
export default function Reporter() {
  return process[Symbol.for('landfall.vitest')];
}
