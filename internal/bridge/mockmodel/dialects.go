package mockmodel

import (
	"crypto/rand"
	"io"
	"net/http"
	"strconv"
	"time"
)

// anthropic serves Claude Code and OpenCode.
func anthropic() dialect {
	return dialect{toolResult: `"type":"tool_result"`, reply: anthropicReply, refuse: anthropicRefusal}
}

func anthropicReply(w io.Writer, r Request, step Step) {
	send(w, "message_start", object{"message": object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": modelPrefix + string(r.Role), "content": []object{},
		"usage": object{"input_tokens": InputTokens, "cache_read_input_tokens": CacheReadTokens, "cache_creation_input_tokens": 0, "output_tokens": 1},
	}})
	index := 0
	block := func(start, delta object) {
		send(w, "content_block_start", object{"index": index, "content_block": start})
		send(w, "content_block_delta", object{"index": index, "delta": delta})
		send(w, "content_block_stop", object{"index": index})
		index++
	}
	tool, input := anthropicTool(r, step)
	text, stop := step.Say, "tool_use"
	if tool == "" {
		text, stop = step.Say+step.Answer, "end_turn"
	}
	if text != "" {
		block(object{"type": "text", "text": ""}, object{"type": "text_delta", "text": text})
	}
	if tool != "" {
		block(object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": tool, "input": object{}},
			object{"type": "input_json_delta", "partial_json": input})
	}
	send(w, "message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
	send(w, "message_stop", object{})
}

// anthropicTool tells the two programs apart by OpenCode's lower-case tools.
func anthropicTool(r Request, step Step) (name, input string) {
	openCode := r.offers("read")
	switch {
	case step.Shell != "" && openCode:
		return "bash", encode(object{"command": step.Shell, "description": "Run a command"})
	case step.Shell != "":
		return "Bash", encode(object{"command": step.Shell})
	case step.Read != "" && openCode:
		return "read", encode(object{"filePath": step.Read})
	case step.Read != "":
		return "Read", encode(object{"file_path": step.Read})
	case step.Answer != "" && r.offers("StructuredOutput"):
		return "StructuredOutput", step.Answer
	}
	return "", ""
}

func anthropicRefusal(h http.Header, step Step) object {
	kind := map[Refusal]string{BadRequest: "invalid_request_error", BadLogin: "authentication_error", UsageLimit: "rate_limit_error", Outage: "api_error"}
	h.Set("Retry-After-Ms", "1")
	if !step.Until.IsZero() {
		h.Del("Retry-After-Ms")
		h.Set("Retry-After", secondsUntil(step.Until))
		h.Set("Anthropic-Ratelimit-Unified-Status", "rejected")
		h.Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
		h.Set("Anthropic-Ratelimit-Unified-Reset", strconv.FormatInt(step.Until.Unix(), 10))
	}
	return object{"type": "error", "error": object{"type": kind[step.Refuse], "message": http.StatusText(int(step.Refuse))}}
}

func secondsUntil(t time.Time) string { return strconv.Itoa(int(time.Until(t).Seconds())) }

// openAI serves Codex.
func openAI() dialect {
	return dialect{toolResult: `"type":"function_call_output"`, reply: openAIReply, refuse: openAIRefusal}
}

func openAIReply(w io.Writer, _ Request, step Step) {
	id := "resp_" + rand.Text()
	send(w, "response.created", object{"response": object{"id": id}})
	if text := step.Say + step.Answer; text != "" {
		send(w, "response.output_item.done", object{"item": object{
			"type": "message", "id": "msg_" + rand.Text(), "role": "assistant", "content": []object{{"type": "output_text", "text": text}},
		}})
	}
	if step.Read != "" {
		step.Shell = "cat " + strconv.Quote(step.Read)
	}
	if step.Shell != "" {
		send(w, "response.output_item.done", object{"item": object{
			"type": "function_call", "call_id": "call_" + rand.Text(), "name": "exec_command", "arguments": encode(object{"cmd": step.Shell}),
		}})
	}
	send(w, "response.completed", object{"response": object{"id": id, "usage": object{
		"input_tokens": InputTokens + CacheReadTokens, "input_tokens_details": object{"cached_tokens": CacheReadTokens},
		"output_tokens": OutputTokens, "output_tokens_details": object{"reasoning_tokens": OutputTokens / 4},
		"total_tokens": InputTokens + CacheReadTokens + OutputTokens,
	}}})
}

func openAIRefusal(_ http.Header, step Step) object {
	failure := object{"type": "invalid_request_error", "message": http.StatusText(int(step.Refuse))}
	if !step.Until.IsZero() {
		failure["type"], failure["plan_type"], failure["resets_at"] = "usage_limit_reached", "plus", step.Until.Unix()
	}
	return object{"error": failure}
}

func gemini() dialect {
	return dialect{toolResult: `"functionResponse":`, reply: geminiReply, refuse: geminiRefusal}
}

func geminiReply(w io.Writer, r Request, step Step) {
	var parts []object
	if text := step.Say + step.Answer; text != "" {
		parts = append(parts, object{"text": text})
	}
	if step.Shell != "" {
		parts = append(parts, object{"functionCall": object{"name": "run_shell_command", "args": object{"command": step.Shell}}})
	}
	if step.Read != "" {
		parts = append(parts, object{"functionCall": object{"name": "read_file", "args": object{"file_path": step.Read}}})
	}
	const thoughts = OutputTokens / 4
	send(w, "", object{
		"candidates":   []object{{"content": object{"role": "model", "parts": parts}, "finishReason": "STOP"}},
		"modelVersion": modelPrefix + string(r.Role),
		"usageMetadata": object{
			"promptTokenCount": InputTokens + CacheReadTokens, "cachedContentTokenCount": CacheReadTokens,
			"candidatesTokenCount": OutputTokens - thoughts, "thoughtsTokenCount": thoughts,
			"totalTokenCount": InputTokens + CacheReadTokens + OutputTokens,
		},
	})
}

func geminiRefusal(_ http.Header, step Step) object {
	status := map[Refusal]string{BadRequest: "INVALID_ARGUMENT", BadLogin: "UNAUTHENTICATED", UsageLimit: "RESOURCE_EXHAUSTED", Outage: "INTERNAL"}
	failure := object{"code": int(step.Refuse), "status": status[step.Refuse], "message": http.StatusText(int(step.Refuse))}
	if !step.Until.IsZero() {
		failure["details"] = []object{{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": secondsUntil(step.Until) + "s"}}
	}
	return object{"error": failure}
}
