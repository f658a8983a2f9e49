package task

// Session records that a grant has begun to talk to a tool server. It stands for
// the handshakes, lists and notifications that follow, which are no actions.
type Session struct {
	Grant      Ref    `json:"grant,omitempty"`
	Target     string `json:"target,omitempty"`
	Credential string `json:"credential,omitempty"`
	// Method is that of the first message.
	Method string `json:"method,omitempty"`
	Node   string `json:"node,omitempty"`
	Client string `json:"client,omitempty"`
}

// Kind implements Body.
func (*Session) Kind() Kind { return KindSession }

func (s *Session) fields(c *codec) {
	c.number(1, &s.Grant)
	c.text(2, &s.Target)
	c.text(3, &s.Credential)
	c.text(4, &s.Method)
	c.text(5, &s.Node)
	c.text(6, &s.Client)
}
