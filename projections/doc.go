// Package projections holds Landfall's state and its rules. It has no I/O, clock
// or randomness: time is an argument. It has four entry points:
//
//   - [State.Apply] folds the next event of the log into a [State] (fold*.go).
//   - [State.Check] says whether an event may be appended (check*.go).
//   - [Decide] says which events and jobs should come next (decide.go, schedule*.go).
//   - [State.Status] says what everything is doing or waiting for (status*.go).
//
// The stories' state machine is the core. Planning, retros, releases,
// notification channels, the forge and the totals are subsystems beside it, each
// with its own fields and files (subsystem.go).
//
// A State is not safe for concurrent use, not even for reading, because it
// builds its indexes on demand.
package projections
