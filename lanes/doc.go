// Package lanes is the shell around the pure core. It reconciles the world with
// what the core decides, and does the jobs of the four lanes.
//
// Three types build on one another. A Fleet is a repository with its log, which
// is all that most commands need. A Machine is a Fleet that can run things: it
// has working copies, confined processes and agent programs. A job is one run on
// a Machine, under a fencing token; it does I/O and returns events.
//
// docs/internals/architecture.md maps the files.
package lanes
