package events

// Merge says when a person must approve a landing, and which files never conflict.
type Merge struct {
	// Auto lets stories land without approval. With `false`, every story waits for a person.
	Auto bool `json:"auto" toml:"auto"`
	// RequireHumanApproval makes every story wait for a person before it lands.
	RequireHumanApproval bool `json:"require_human_approval" toml:"require_human_approval"`
	// Union are globs of files in which a merge keeps both sides, where both only add lines.
	Union []string `json:"union,omitempty" toml:"union"`
}
