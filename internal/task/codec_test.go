package task

import (
	"encoding/hex"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// fill draws every field of a body, so that one which the codec or JSON lacks is noticed.
func fill(t *rapid.T, v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *Time:
		*p = Time(rapid.Int64Range(0, 1<<57).Draw(t, "time"))
	case *Hash:
		if rapid.Bool().Draw(t, "hashed") {
			*p = HashOf(rapid.String().Draw(t, "hash"))
		}
	case *permission.Value:
		text := rapid.String().Draw(t, "value")
		*p = rapid.SampledFrom([]permission.Value{{Text: text}, {Absent: true}, {Text: text, Length: 300, SHA256: HashOf(text).String()}}).Draw(t, "form")
	case *permission.Fields:
		for _, name := range rapid.SliceOfNDistinct(rapid.String(), 0, 3, rapid.ID).Draw(t, "names") {
			f := permission.Field{Name: name}
			fill(t, reflect.ValueOf(&f.Values).Elem())
			*p = append(*p, f)
		}
	default:
		switch v.Kind() {
		case reflect.Struct:
			for i := range v.NumField() {
				fill(t, v.Field(i))
			}
		case reflect.Slice:
			for i := range rapid.IntRange(0, 3).Draw(t, "length") {
				v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
				fill(t, v.Index(i))
			}
		case reflect.String:
			v.SetString(rapid.String().Draw(t, "text"))
		case reflect.Bool:
			v.SetBool(rapid.Bool().Draw(t, "flag"))
		default:
			v.SetUint(rapid.Uint64().Draw(t, "number"))
		}
	}
}

func throughJSON(e *Entry) (*Entry, error) {
	text, err := json.Marshal(e.Form())
	if err != nil {
		return nil, err
	}
	form := Form{Body: e.Body.Kind().New()}
	err = json.Unmarshal(text, &form)
	return form.Entry(), err
}

func TestEveryKindSurvivesBothEncodings(t *testing.T) {
	for k := range kinds {
		kind := Kind(k)
		if kind.New() == nil {
			continue
		}
		t.Run(kind.String(), rapid.MakeCheck(func(t *rapid.T) {
			e := &Entry{Seq: rapid.Uint64().Draw(t, "seq"), Body: kind.New()}
			fill(t, reflect.ValueOf(&e.Time).Elem())
			fill(t, reflect.ValueOf(e.Body).Elem())
			if got, err := e.Encode().Decode(); err != nil || !reflect.DeepEqual(got, e) || e.Body.Kind() != kind {
				t.Fatalf("binary: %+v came back as %+v, %v", e.Body, got, err)
			}
			if opened, ok := e.Body.(*Opened); ok {
				hashed := e.Encode().Digest()
				shown, _ := throughJSON(e)
				opened.Seed = Hash{}
				if !reflect.DeepEqual(shown, e) || HashOf(string(e.Encode())) != hashed {
					t.Fatal("the seed is shown or hashed")
				}
			}
			if got, err := throughJSON(e); err != nil || !reflect.DeepEqual(got, e) {
				t.Fatalf("JSON: %+v came back as %+v, %v", e.Body, got.Body, err)
			}
		}))
	}
}

func TestTextThatIsNotUTF8StillRoundTrips(t *testing.T) {
	raw := (&Entry{Seq: 2, Body: &Action{Path: "/a\xff", Fields: permission.Fields{permission.Text("\xfe", "\xc3")}}}).Encode()
	stored, _ := raw.Decode()
	if got, err := throughJSON(stored); err != nil || got.Encode() != raw {
		t.Errorf("%q came back as %q, %v", raw, got.Encode(), err)
	}
}

// The bytes are spelled out from the format, not copied from the encoder.
var vectors = []struct {
	entry     Entry
	hex, json string
}{
	{
		Entry{1, 1, &Opened{Terms: Terms{Actor: "a", Allow: []string{"x.r", "y"}, Expires: 300, Confined: true}, Principal: "u"}},
		"01 01 01  01 0161  02 02 03782e72 0179  05 ac02  07  10 0175",
		`{"seq":1,"time":"1970-01-01T00:00:00.000001Z","kind":"opened","body":{"actor":"a","allow":["x.r","y"],"expires":"1970-01-01T00:00:00.000300Z","confined":true,"principal":"u"}}`,
	},
	{
		Entry{128, 0, &Action{Grant: 1, Step: 2, Fields: permission.Fields{
			{Name: "z", Values: []permission.Value{{Text: "é"}, {Absent: true}, {Text: "p", Length: 257, SHA256: "ff"}}}, {Name: "a"},
		}}},
		"05 8001 00  01 01  02 02  09 02  017a 03  01 02c3a9  00  02 0170 8102 026666  0161 00",
		`{"seq":128,"time":"1970-01-01T00:00:00.000000Z","kind":"action","body":{"grant":1,"step":2,"fields":{"z":["é",null,{"length":257,"prefix":"p","sha256":"ff"}],"a":[]}}}`,
	},
	{
		Entry{3, 2, &Resumed{Token: Hash{0: 0xab}}},
		"0a 03 02  01 20 ab" + strings.Repeat("00", 31),
		`{"seq":3,"time":"1970-01-01T00:00:00.000002Z","kind":"resumed","body":{"token_sha256":"ab` + strings.Repeat("00", 31) + `"}}`,
	},
	{Entry{4, 2, &Suspended{}}, "09 04 02", `{"seq":4,"time":"1970-01-01T00:00:00.000002Z","kind":"suspended","body":{}}`},
}

func TestVectors(t *testing.T) {
	for _, v := range vectors {
		if got := hex.EncodeToString([]byte(v.entry.Encode())); got != strings.ReplaceAll(v.hex, " ", "") {
			t.Errorf("got %s, want %s", got, v.hex)
		}
		if got, _ := json.Marshal(v.entry.Form()); string(got) != v.json {
			t.Errorf("got %s, want %s", got, v.json)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, v := range vectors {
		raw := v.entry.Encode()
		f.Add(string(raw))
		f.Add(string(raw[:len(raw)-1]))
	}
	f.Add("")
	f.Add("\x01\x01\x01\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Fuzz(func(t *testing.T, data string) {
		Raw(data).Target()
		e, err := Raw(data).Decode()
		if err != nil {
			return
		}
		raw := e.Encode()
		if again, err := raw.Decode(); err != nil || again.Encode() != raw {
			t.Errorf("%q does not read back: %v", raw, err)
		}
	})
}
