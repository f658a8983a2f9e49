package permission

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// JSON returns what stands for v in JSON: its text, nil if it is absent, or the
// start, length and hash of a long one.
func (v Value) JSON() any {
	switch {
	case v.Absent:
		return nil
	case v.SHA256 != "":
		return map[string]any{"prefix": v.Text, "length": v.Length, "sha256": v.SHA256}
	default:
		return v.Text
	}
}

// MarshalJSON writes an object with a list of values for each field, in the fields' own order.
func (fields Fields) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, 128), '{')
	for i, f := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendJSON(out, f.Name), ':', '[')
		for j, v := range f.Values {
			if j > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, v.JSON())
		}
		out = append(out, ']')
	}
	return append(out, '}'), nil
}

func appendJSON(out []byte, value any) []byte {
	text, _ := json.Marshal(value) // Strings, numbers and maps of them cannot fail.
	return append(out, text...)
}

// maxTokens bounds what UnmarshalJSON reads, far above what a request can record.
const maxTokens = 1 << 16

// UnmarshalJSON reads what MarshalJSON writes.
func (fields *Fields) UnmarshalJSON(data []byte) error {
	*fields = nil
	d := json.NewDecoder(bytes.NewReader(data))
	if first, _ := d.Token(); first != json.Delim('{') {
		return errors.New("fields are not an object")
	}
	seen := map[string]bool{}
	for room := maxTokens; d.More(); room-- {
		key, _ := d.Token()
		name, _ := key.(string)
		if open, _ := d.Token(); open != json.Delim('[') || seen[name] {
			return fmt.Errorf("the field %.60q is not one list of values", name)
		}
		f := Field{Name: name}
		for ; room > 0 && d.More(); room-- {
			f.Values = append(f.Values, Value{})
			if err := d.Decode((*jsonValue)(&f.Values[len(f.Values)-1])); err != nil {
				return err
			}
		}
		if room <= 0 {
			return fmt.Errorf("fields hold more than %d names and values", maxTokens)
		}
		if _, err := d.Token(); err != nil {
			return err
		}
		seen[name] = true
		*fields = append(*fields, f)
	}
	return nil
}

type jsonValue Value

func (v *jsonValue) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
		v.Absent = true
		return nil
	case '{':
		return json.Unmarshal(data, &struct {
			Prefix *string `json:"prefix"`
			Length *uint64 `json:"length"`
			SHA256 *string `json:"sha256"`
		}{&v.Text, &v.Length, &v.SHA256})
	default:
		return json.Unmarshal(data, &v.Text)
	}
}
