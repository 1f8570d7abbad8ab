// Node loads this ahead of Gemini CLI, which exits without waiting for its output to be read.
process.stdout._handle?.setBlocking?.(true)
// The commands that it runs get the options as they were. This module is the last of them.
process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS ?? "").replace(/ --import=\S+$/, "")
if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS
