package events

import (
	"encoding/json"
	"fmt"
	"time"

	fastjson "github.com/goccy/go-json"
)

// Role is the part that an agent plays in a turn.
type Role string

// The roles.
const (
	RoleWorker  Role = "worker"
	RoleJudge   Role = "judge"
	RolePlanner Role = "planner"
	RoleVoter   Role = "voter"
	RoleRetro   Role = "retro"
)

// A Turn is Landfall's record of one run of an agent, in any role.
type Turn struct {
	Role   Role   `json:"role"`
	Bridge Bridge `json:"bridge"`
	Ending Ending `json:"ending"`
	// Detail explains any ending but finished.
	Detail string `json:"detail,omitempty"`
	// Profile is the version of the published agent profile that ran, or "built-in".
	Profile    string `json:"profile,omitempty"`
	WallMS     int64  `json:"wall_ms"`
	Usage      Usage  `json:"usage"`
	Brief      Digest `json:"brief,omitempty"`
	Transcript Digest `json:"transcript,omitempty"`
}

// UnnamedModel stands for a model that neither the config nor the program names.
const UnnamedModel = "default"

// ModelUsage is what one model consumed. The four counts do not overlap:
// InputTokens leaves out what was read from or written to a cache.
type ModelUsage struct {
	Model            string `json:"model"`
	InputTokens      int64  `json:"input_tokens"`
	OutputTokens     int64  `json:"output_tokens"`
	CacheReadTokens  int64  `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64  `json:"cache_write_tokens,omitempty"`
	// CostUSD is set only where the agent program reports it.
	CostUSD *float64 `json:"cost_usd,omitempty"`
}

// Tokens is the sum that budgets count.
func (m ModelUsage) Tokens() int64 {
	return m.InputTokens + m.OutputTokens + m.CacheReadTokens + m.CacheWriteTokens
}

// Usage is a turn's consumption by model. When nothing was reported it is
// empty, and is written as the string "unknown" so that nobody reads it as zero.
type Usage []ModelUsage

const unknownUsage = `"unknown"`

// Known reports whether the agent program said what it consumed.
func (u Usage) Known() bool { return len(u) > 0 }

// Tokens is the sum over all models.
func (u Usage) Tokens() (sum int64) {
	for _, m := range u {
		sum += m.Tokens()
	}
	return sum
}

// MarshalJSON implements json.Marshaler.
func (u Usage) MarshalJSON() ([]byte, error) {
	if !u.Known() {
		return []byte(unknownUsage), nil
	}
	return json.Marshal([]ModelUsage(u))
}

// UnmarshalJSON implements json.Unmarshaler.
func (u *Usage) UnmarshalJSON(text []byte) error {
	if string(text) == unknownUsage {
		*u = nil
		return nil
	}
	return fastjson.Unmarshal(text, (*[]ModelUsage)(u))
}

// Ending says how an agent's turn ended.
type Ending string

// The endings.
const (
	// EndFinished means that the agent ended its own turn, and its program reported success.
	EndFinished Ending = "finished"
	// EndFailed means that the agent ran and gave up, crashed or exited with an error.
	EndFailed   Ending = "failed"
	EndTimedOut Ending = "timed-out"
	// EndStuck means that it printed nothing for its idle time-out.
	EndStuck Ending = "stuck"
	// EndOverBudget means that Landfall stopped it at a token budget.
	EndOverBudget Ending = "over-budget"
	// EndInterrupted means that Landfall stopped it, or died.
	EndInterrupted Ending = "interrupted"
	// EndFault means that something other than the agent's work failed. A Fault says what.
	EndFault Ending = "fault"
)

// CutShort reports whether Landfall or a fault ended the turn, so that it does not count as an attempt.
func (e Ending) CutShort() bool { return e == EndInterrupted || e == EndFault || e == EndOverBudget }

// FaultKind classifies a failure that the story's work did not cause.
type FaultKind string

// The kinds of fault.
const (
	FaultMissingBinary FaultKind = "missing-binary"
	FaultLogin         FaultKind = "login-refused"
	FaultUsageLimit    FaultKind = "usage-limit"
	// FaultProvider means that the model's service could not be reached, or failed.
	FaultProvider FaultKind = "provider"
	// FaultKilled means that something outside Landfall killed the agent.
	FaultKilled    FaultKind = "killed"
	FaultDiskFull  FaultKind = "disk-full"
	FaultGate      FaultKind = "gate-could-not-run"
	FaultSetup     FaultKind = "setup"
	FaultPreflight FaultKind = "preflight"
	FaultFlake     FaultKind = "flake"
	// FaultNoVerdict means that a judge, or another agent that must give an answer, gave none that can be parsed.
	FaultNoVerdict FaultKind = "no-verdict"
	FaultBoard     FaultKind = "board"
	// FaultFilter means that a git filter that a file needs could not run.
	FaultFilter FaultKind = "filter"
	// FaultHost is any other failure of git, the disk or Landfall itself.
	FaultHost FaultKind = "host"
)

// A Fault is a failure that the story's work did not cause, such as a full disk or a refused login. It does not count
// as an attempt.
type Fault struct {
	Kind    FaultKind `json:"kind"`
	Message string    `json:"message"`
	// Until is when a usage limit resets, if the agent program said.
	Until time.Time `json:"until,omitzero"`
}

// Error lets a job return a fault as its error.
func (f *Fault) Error() string { return f.Message }

// A WorkerAnswer is what a worker says at the end of its turn. It is never evidence.
type WorkerAnswer struct {
	Note string `json:"note,omitempty"`
	// Warning is something that a person should look at, although the work is done.
	Warning    string `json:"warning,omitempty"`
	Question   string `json:"question,omitempty"`
	Untestable string `json:"untestable,omitempty"`
	// CommitMessage is the message that it proposes for the commit that lands the story.
	CommitMessage string `json:"commit_message,omitempty"`
}

// Judgement is a judge's conclusion.
type Judgement string

// The judgements.
const (
	Pass   Judgement = "pass"
	Reject Judgement = "reject"
)

// A JudgeAnswer is what a judge says at the end of its turn.
type JudgeAnswer struct {
	Verdict  Judgement `json:"verdict"`
	Reason   string    `json:"reason"`
	Criteria []Finding `json:"criteria,omitempty"`
	// Remarks are what a person should know, but is no reason to reject.
	Remarks []string `json:"remarks,omitempty"`
}

// A Finding is a judge's answer for one acceptance criterion, numbered from 1.
type Finding struct {
	N        int    `json:"n"`
	Met      bool   `json:"met"`
	Evidence string `json:"evidence"`
}

// String returns the finding as a line of a numbered list.
func (f Finding) String() string {
	if f.Met {
		return fmt.Sprintf("%d. met: %s", f.N, f.Evidence)
	}
	return fmt.Sprintf("%d. not met: %s", f.N, f.Evidence)
}
