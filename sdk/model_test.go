package sdk_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

type object = map[string]any

// A script lists an agent's turns, each with the tools that it calls at once.
type script [][]struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// scriptedModel serves OpenAI's Responses API. An agent's instructions are its
// script, and its model's name begins the ids of its calls. When the script is
// done, the answer is the results of the agent's calls, one to a line.
func scriptedModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model, Instructions string
		Stream              bool
		Input               []struct {
			CallID string `json:"call_id"`
			Output any    `json:"output"`
		}
	}
	var turns script
	if json.NewDecoder(r.Body).Decode(&request) != nil || json.Unmarshal([]byte(request.Instructions), &turns) != nil {
		http.Error(w, "no script", http.StatusBadRequest)
		return
	}
	var results []string
	for _, item := range request.Input {
		if item.Output != nil && strings.HasPrefix(item.CallID, request.Model+"-") {
			results = append(results, fmt.Sprint(item.Output))
		}
	}
	response := object{"id": "resp_1", "status": "completed", "output": turns.next(request.Model, results)}
	if request.Stream {
		event, _ := json.Marshal(object{"type": "response.completed", "response": response})
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: response.completed\ndata: %s\n\n", event)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(response)
}

// next returns the first turn that has no results yet.
func (s script) next(model string, results []string) []object {
	made := 0
	for _, turn := range s {
		var calls []object
		for _, call := range turn {
			made++
			calls = append(calls, object{
				"type": "function_call", "call_id": fmt.Sprintf("%s-%d", model, made), "status": "completed",
				"name": call.Name, "arguments": string(call.Arguments),
			})
		}
		if made > len(results) {
			return calls
		}
	}
	text := object{"type": "output_text", "text": strings.Join(results, "\n")}
	return []object{{
		"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": []object{text},
	}}
}
