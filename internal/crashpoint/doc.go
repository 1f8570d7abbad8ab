// Package crashpoint lets a test stop Landfall just before and just after each of its side effects, to test recovery
// from a crash there. Without the build tag crashpoint it does nothing.
//
// The points are in the few functions that all effects of a kind pass through, so a new event type, job or git command
// has its points without being listed:
//
//	defer crashpoint.Around("append", string(e.Type()))()
package crashpoint

// The test and the process under test communicate through two files, in the folder that EnvVar names.
const (
	EnvVar = "LANDFALL_CRASHPOINTS"
	// PassedFile is the file that lists each point as it is reached, one a line.
	PassedFile = "passed"
	// ArmedFile is the file that names one point. The process that reaches it removes the file and stops itself, for
	// the test to kill.
	ArmedFile = "armed"
)
