package bridge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/truncate"
)

const (
	// maxMessage bounds an agent's final message, and so also its answer. The longest expected answer is a plan.
	maxMessage = 1 << 20
	// maxNote bounds each text of a worker's answer, and a judge's reason.
	maxNote = 8 << 10
	// maxEvidence bounds the evidence for one criterion, and each of a judge's remarks.
	maxEvidence = 2 << 10
	maxRemarks  = 10
	// maxOpenings is how many lines that open with a brace are tried as the start of an answer.
	maxOpenings = 256
)

// JudgeSchema returns the JSON Schema of a verdict, in the strict form that
// model providers ask for: every property is required and no other is allowed.
// The verdict comes last, so that a model writes its evidence before it decides.
func JudgeSchema() []byte {
	return []byte(`{"type":"object","additionalProperties":false,"required":["criteria","remarks","reason","verdict"],"properties":{` +
		`"criteria":{"type":"array","items":{"type":"object","additionalProperties":false,"required":["n","evidence","met"],"properties":{` +
		`"n":{"type":"integer","description":"The number of the acceptance criterion, from 1."},` +
		`"evidence":{"type":"string","description":"What in the candidate shows it."},` +
		`"met":{"type":"boolean"}}}},` +
		`"remarks":{"type":"array","description":"What a person should know, but is no reason to reject. Usually empty.","items":{"type":"string"}},` +
		`"reason":{"type":"string"},` +
		`"verdict":{"type":"string","enum":["pass","reject"]}}}`)
}

// WorkerAnswer parses the result as a worker's answer. If the final message holds no answer, its text becomes the note.
func (r Result) WorkerAnswer() events.WorkerAnswer {
	var said events.WorkerAnswer
	// Decoding goes on past a field of the wrong type, so a question survives a malformed note.
	_ = json.Unmarshal(r.Answer, &said)
	for _, text := range []*string{&said.Note, &said.Warning, &said.Question, &said.Untestable, &said.CommitMessage} {
		*text = cleanText(*text, maxNote)
	}
	if said == (events.WorkerAnswer{}) {
		said.Note = cleanText(strings.TrimSuffix(r.Text, string(r.Answer)), maxNote)
	}
	return said
}

// Verdict reads the result as a judge's answer for a story with that many
// acceptance criteria. An error means that there is no verdict: neither a pass nor a rejection.
func (r Result) Verdict(criteria int) (events.JudgeAnswer, error) {
	if r.Ending != events.EndFinished {
		return events.JudgeAnswer{}, errors.Newf("the judge did not finish its turn (%s)", cmp.Or(r.Detail, string(r.Ending)))
	}
	if len(r.Answer) == 0 {
		return events.JudgeAnswer{}, errors.New("the judge's final message does not end with a JSON object")
	}
	var said events.JudgeAnswer
	if err := json.Unmarshal(r.Answer, &said); err != nil {
		return events.JudgeAnswer{}, errors.Wrap(err, "the judge's answer is not a verdict")
	}
	said.Reason = cleanText(said.Reason, maxNote)
	for i, finding := range said.Criteria {
		said.Criteria[i].Evidence = cleanText(finding.Evidence, maxEvidence)
	}
	remarks := said.Remarks
	said.Remarks = nil
	for _, remark := range remarks {
		if remark = cleanText(remark, maxEvidence); remark != "" && len(said.Remarks) < maxRemarks {
			said.Remarks = append(said.Remarks, remark)
		}
	}
	if err := validate(said, criteria); err != nil {
		return events.JudgeAnswer{}, err
	}
	said.Criteria = onePerCriterion(said.Criteria, criteria)
	return said, nil
}

func validate(said events.JudgeAnswer, criteria int) error {
	switch said.Verdict {
	case events.Pass:
		return provesAll(said.Criteria, criteria)
	case events.Reject:
		if said.Reason == "" {
			return errors.New("the judge rejected without a reason")
		}
		return nil
	default:
		return errors.Newf(`the judge's verdict is %q, not "pass" or "reject"`, truncate.Bytes(string(said.Verdict), maxName))
	}
}

func provesAll(findings []events.Finding, criteria int) error {
	proved := map[int]bool{}
	for _, finding := range findings {
		if !finding.Met {
			return errors.Newf("the judge passed the work, but did not find criterion %d met", finding.N)
		}
		if finding.Evidence == "" {
			return errors.Newf("the judge passed the work without evidence for criterion %d", finding.N)
		}
		proved[finding.N] = true
	}
	for n := 1; n <= criteria; n++ {
		if !proved[n] {
			return errors.Newf("the judge passed the work without answering criterion %d of %d", n, criteria)
		}
	}
	return nil
}

// onePerCriterion keeps the first finding for each criterion that the story has, in order.
func onePerCriterion(findings []events.Finding, criteria int) []events.Finding {
	findings = slices.DeleteFunc(findings, func(f events.Finding) bool { return f.N < 1 || f.N > criteria })
	slices.SortStableFunc(findings, func(a, b events.Finding) int { return cmp.Compare(a.N, b.N) })
	return slices.CompactFunc(findings, func(a, b events.Finding) bool { return a.N == b.N })
}

// closingObject returns the JSON object that ends a message, or nil. The object
// must start a line of its own; a code fence may close it.
func closingObject(message string) json.RawMessage {
	text := bytes.TrimSpace([]byte(strings.TrimSuffix(strings.TrimSpace(message), "```")))
	end := len(text)
	for range maxOpenings {
		start := bytes.LastIndex(text[:end], []byte("\n{")) + 1
		if object := text[start:]; bytes.HasPrefix(object, []byte("{")) && json.Valid(object) {
			return object
		}
		if start == 0 {
			break
		}
		end = start
	}
	return nil
}

// maskStrings masks each string of a valid JSON text as it reads once decoded,
// since an escape could hide a secret from a search of the encoded text.
func maskStrings(text json.RawMessage, mask func(string) string) json.RawMessage {
	var masked json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return masked
		}
		written := text[from:decoder.InputOffset()]
		if plain, ok := token.(string); ok {
			if safe := mask(plain); safe != plain {
				written = slices.Concat(written[:bytes.IndexByte(written, '"')], encode(safe))
			}
		}
		masked = append(masked, written...)
	}
}

// encode returns value as JSON. It is only for values that cannot fail to encode: strings, and maps and lists of decoded JSON.
func encode[T any](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}
