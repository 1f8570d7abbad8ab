// Package gitexec is the only code in Landfall that runs git.
//
// Starting a process costs more than most git operations, so objects and refs go through a few long-lived processes.
// Git never prompts, signs, runs a hook or collects garbage on our behalf. Everything is safe for concurrent use.
//
// The package has these parts, and most file names start with the name of their part:
//
//   - [Repo] reads and writes objects, trees, commits and refs, and merges without a checkout (merge*, replay).
//   - [Copy] is a working copy for an agent or a gate, and [Pool] lends copies (copy*).
//   - [Repo.SwapBranch] and [Repo.Sync] move a branch while the operator has it checked out (swap*, checkout_sync).
//   - [Remote] fetches, pushes and holds the lease on a remote's branch (remote*).
//   - [Repo.ApplyCleanFilters] and [Repo.Redact] rewrite an agent's commits before they are stored (filter*, redact).
//
// # Why the host compares a copy's files itself
//
// Git writes the files of a copy, and hashes and ignores them. But the walk of the copy, the stat cache and the
// index file are this package's own, although `git read-tree --reset -u` and `git diff-files` on a host-owned index
// do the same jobs. Git's commands are not safe on files that an agent has had, in 2.39 and 2.56 alike:
//
//   - `git diff-files` opens the .git of a folder that has replaced a tracked file, and blocks if it finds a FIFO there.
//   - Git, as usually built, compares times in whole seconds. It misses a file made read-only in the second in which it
//     was written, so the next user of the copy would inherit that.
//
// So the host has to walk the copy and stat every file first, and git's pass then repeats that work. On the benchmark's
// tree of 15,000 files (W6, with warm copies) that takes 1.8 times the processor time, and saves about 250 lines.
// Without the host's stat, and so with the faults above, it takes 1.5 times, which is already at W6's limit. Letting
// `git read-tree` make only the agent's index takes 2.2 times, because that index has no stat data and the agent's
// git then reads every file.
package gitexec
