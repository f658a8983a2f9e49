package evidence_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
)

const formatsPage = "../docs/formats.md"

var update = flag.Bool("update", false, "write the table of kinds and the vectors into "+formatsPage)

// kindsTable learns each field's number by encoding an entry that has only that field.
func kindsTable() string {
	table := "| kind | number | fields |\n|---|---|---|\n"
	for kind := task.Kind(1); kind < task.KindPrincipalSet; kind++ {
		if kind.New() == nil {
			continue
		}
		var fields []string
		for _, f := range reflect.VisibleFields(reflect.TypeOf(kind.New()).Elem()) {
			if f.Anonymous || f.Tag.Get("json") == "-" {
				continue
			}
			body := kind.New()
			v, form := reflect.ValueOf(body).Elem().FieldByIndex(f.Index), ""
			switch f.Type.Kind() {
			case reflect.Uint64:
				v.SetUint(1)
				form = "number"
			case reflect.Int64:
				v.SetInt(1)
				form = "time"
			case reflect.Bool:
				v.SetBool(true)
				form = "flag"
			case reflect.String:
				v.SetString("x")
				form = "text"
			case reflect.Array:
				v.Index(0).SetUint(1)
				form = "hash"
			default:
				v.Set(reflect.MakeSlice(f.Type, 1, 1))
				form = map[reflect.Kind]string{reflect.Uint64: "numbers", reflect.String: "texts", reflect.Struct: "values"}[f.Type.Elem().Kind()]
			}
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			fields = append(fields, fmt.Sprintf("%d `%s` %s", (&task.Entry{Body: body}).Encode()[3], name, form))
		}
		table += fmt.Sprintf("| `%s` | %d | %s |\n", kind, kind, strings.Join(fields, ", "))
	}
	return table
}

// fenced returns the blocks of code under a heading of the page.
func fenced(t testing.TB, heading string) (blocks []string) {
	page := strings.ReplaceAll(string(must.Get(os.ReadFile(formatsPage))), "\r", "")
	_, section, _ := strings.Cut(page, "\n### "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n### ")
	for _, m := range regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, m[1])
	}
	if len(blocks) < 4 {
		t.Fatalf("the page has %d blocks under %s", len(blocks), heading)
	}
	return blocks
}

func receiptV1(t testing.TB) string { return fenced(t, "Version 1")[3] }

func inBinary(h history) string {
	var binary strings.Builder
	for i := range h {
		e := h.entry(i)
		if opened, ok := e.Body.(*task.Opened); ok {
			shown := *opened
			shown.Seed = task.Hash{}
			e.Body = &shown
		}
		fmt.Fprintf(&binary, "%x\n", e.Encode())
	}
	return binary.String()
}

func TestFormatsPage(t *testing.T) {
	h, r := exchange(false)
	bundle := h.signed(first.witnesses)
	receipt := must.Get(evidence.ParseReceipt(dump(r), keys)).String()
	vectors := fmt.Sprintf("The witness's key:\n\n```\n%s\n```\n\nA bundle:\n\n```json\n%s```\n\n"+
		"Its entries in binary, as hex:\n\n```\n%s```\n\nThe receipt of entry 3, whose body was `%s`:\n\n```http\n%s```\n",
		first.key(), bundle, inBinary(h), sentBody, receipt)
	page := strings.ReplaceAll(string(must.Get(os.ReadFile(formatsPage))), "\r", "")
	for name, text := range map[string]string{"kinds": kindsTable(), "vectors": vectors} {
		page = regexp.MustCompile(`(?s)<!-- `+name+` -->.*?<!-- end -->`).ReplaceAllLiteralString(page, "<!-- "+name+" -->\n\n"+text+"\n<!-- end -->")
	}
	for path, want := range map[string]string{formatsPage: page, "testdata/task.jsonl": bundle, "testdata/request.txt": receipt} {
		if *update {
			must.Do(t, os.WriteFile(path, []byte(want), 0o644))
		} else if strings.ReplaceAll(string(must.Get(os.ReadFile(path))), "\r", "") != want {
			t.Errorf("%s differs from the code: after adding a kind or a field, run `go test ./evidence -run FormatsPage -update`; the vectors must never change", path)
		}
	}
}

func TestTheVectorsOfBothVersionsVerify(t *testing.T) {
	v1 := fenced(t, "Version 1")
	o := evidence.Options{Keys: must.Get(evidence.ParseKeys(v1[0]))}
	o.Receipt = must.Get(evidence.ParseReceipt(v1[3], o.Keys))
	must.Get(evidence.Verify(strings.NewReader(v1[1]), o))
	if v1[1] != honest.signed(func(d *draft) { d.Version = 1 }) || v1[2] != inBinary(honest) || !o.Receipt.Signed {
		t.Error("version 1 has changed")
	}

	v2 := fenced(t, "Version 2")
	o.Witnesses = must.Get(evidence.ParseWitnesses(v2[0]))
	o.Receipt = must.Get(evidence.ParseReceipt(v2[3], o.Keys))
	o.Body = strings.NewReader(sentBody)
	must.Get(evidence.Verify(strings.NewReader(v2[1]), o))
}

func TestNeedsNoneOfTheServer(t *testing.T) {
	modules := must.Get(exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output())
	for module := range strings.FieldsSeq(string(modules)) {
		switch module {
		case "github.com/zanjir/zanjir", "golang.org/x/mod", "github.com/dunglas/httpsfv", "github.com/agnivade/levenshtein":
		default:
			t.Errorf("it needs %s", module)
		}
	}
}
