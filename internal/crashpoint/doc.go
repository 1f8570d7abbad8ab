// Package crashpoint lets a test stop the product just before and just after
// each of its effects on the world. Without the build tag crashpoint it is empty.
//
// The points are in the few functions that all effects of a kind pass through,
// so a new event type, job or git command has its points without being listed:
//
//	defer crashpoint.Around("append", string(e.Type()))()
package crashpoint

// The test and the product meet in the folder that Variable names.
const (
	EnvVar = "LANDFALL_CRASHPOINTS"
	// PassedFile is the file that lists each point as it is reached, one a line.
	PassedFile = "passed"
	// ArmedFile is the file that names one point. The process that gets there removes it, and stops for good, to be killed.
	ArmedFile = "armed"
)
