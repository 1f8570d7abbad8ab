// Package gitexec is the only code in Landfall that runs git.
//
// Starting a process costs more than most git operations, so objects and refs go through a few long-lived processes.
// Git never prompts, signs, runs a hook or collects garbage on our behalf. Everything is safe for concurrent use.
//
// The package has these parts, and most file names start with the name of their part:
//
//   - [Repo] reads and writes objects, trees, commits and refs, and merges without a checkout (merge*, replay).
//   - [Copy] is a working copy for an agent or a gate, and [Pool] lends copies (copy*).
//   - [Repo.SwapBranch] and [Repo.Sync] move a branch while the operator has it checked out (swap*, sync).
//   - [Remote] fetches, pushes and holds the lease on a remote's branch (remote*).
//   - [Repo.ApplyCleanFilters] and [Repo.Redact] rewrite an agent's commits before they are stored (filter*, redact).
package gitexec
