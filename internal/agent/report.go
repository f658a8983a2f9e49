package agent

import (
	"encoding/base64"
	"encoding/json"
	"time"
)

// ReportHeader carries a Report. A launcher adds it to the first request of each connection.
const ReportHeader = "Zanjir-Process"

// A Report is what a launcher has seen of one connection.
type Report struct {
	// Key shows that the report is the launcher's. Its command never has the key.
	Key string `json:"key"`
	// Own marks a connection of the launcher itself.
	Own bool `json:"own,omitempty"`
	// Address is where the connection was accepted, which its client takes for the gateway's.
	Address string `json:"address,omitempty"`
	// Now is the launcher's clock, on which the processes' times are too.
	Now time.Duration `json:"now,omitempty"`
	// Lineage ends with the process that connected, after its ancestors. It is
	// empty if that process was not found.
	Lineage []Process `json:"lineage,omitempty"`
	// Rooted says that the lineage begins with the launcher's command. A process that
	// has detached itself has lost its way there.
	Rooted bool `json:"rooted,omitempty"`
	// Program names the process that connected. Relays says that it has a child whose Mark is a relay's.
	Program string `json:"program,omitempty"`
	Relays  bool   `json:"relays,omitempty"`
}

// A Process is one in a lineage. Its PID and Start together tell it from any other.
type Process struct {
	PID   int           `json:"pid"`
	Start time.Duration `json:"start"`
	Mark  Mark          `json:"mark,omitzero"`
	// Attached says that it is in its parent's session. Agents start each command in a session of its
	// own, and no process can go back, so a child that is attached is a helper, such as a tool server.
	Attached bool `json:"attached,omitempty"`
	// Twins has the Start of each of its siblings that has the same Mark.
	Twins []time.Duration `json:"twins,omitempty"`
}

// Encode returns r as the value of a header.
func (r *Report) Encode() string {
	text, _ := json.Marshal(r)
	return base64.RawURLEncoding.EncodeToString(text)
}

// ParseReport reads what Encode wrote.
func ParseReport(value string) (*Report, error) {
	text, err := base64.RawURLEncoding.DecodeString(value)
	if err != nil {
		return nil, err
	}
	var r Report
	return &r, json.Unmarshal(text, &r)
}
