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

func vectors() string {
	var binary strings.Builder
	for i := range honest {
		fmt.Fprintf(&binary, "%x\n", honest.entry(i).Encode())
	}
	return fmt.Sprintf("The key:\n\n```\n%s\n```\n\nA bundle:\n\n```json\n%s```\n\nIts entries in binary, as hex:\n\n```\n%s```\n\nThe receipt of entry 3:\n\n```http\n%s```\n",
		signer.Text, honest.signed(func(d *draft) { d.Version = 1 }), &binary, must.Get(evidence.ParseReceipt(honest.logged("GET"), keys)))
}

func TestFormatsPage(t *testing.T) {
	page := strings.ReplaceAll(string(must.Get(os.ReadFile(formatsPage))), "\r", "")
	want := page
	for name, text := range map[string]string{"kinds": kindsTable(), "vectors": vectors()} {
		want = regexp.MustCompile(`(?s)<!-- `+name+` -->.*?<!-- end -->`).ReplaceAllLiteralString(want, "<!-- "+name+" -->\n\n"+text+"\n<!-- end -->")
	}
	if *update {
		must.Get(0, os.WriteFile(formatsPage, []byte(want), 0o644))
	} else if page != want {
		t.Error("the page differs from the code: after adding a kind or a field, run `go test ./evidence -run FormatsPage -update`; the vectors must never change")
	}
	_, section, _ := strings.Cut(page, "<!-- vectors -->")
	if blocks := regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(section, -1); !*update {
		keys := must.Get(evidence.ParseKeys(blocks[0][1]))
		must.Get(evidence.Verify(strings.NewReader(blocks[1][1]), evidence.Options{Keys: keys, Receipt: must.Get(evidence.ParseReceipt(blocks[3][1], keys))}))
	}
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
