// Package schemas holds the JSON Schemas of what Landfall writes and reads. They are
// made from the Go types: after changing one, run `go generate ./schemas`.
package schemas

import "embed"

//go:generate go run ./generate

// The schemas in Files, besides events/TYPE.json for the data of each type of event.
const (
	// Event describes a stored event, or a line of `landfall events --json`.
	Event        = "event.json"
	Config       = "config.json"
	WorkerAnswer = "worker-answer.json"
	JudgeAnswer  = "judge-answer.json"
)

// Files holds every schema. Event refers to those of the data by relative path;
// each of the others is complete in itself.
//
//go:embed *.json events/*.json
var Files embed.FS
