package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/zanjir/zanjir/internal/text/jsonwalk"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

// MaxSize bounds a description.
const MaxSize = 64 << 20

// maxBrackets bounds the nesting of YAML's brackets, which costs its parser the square.
const maxBrackets = 200

var jsonStart = regexp.MustCompile(`^\s*(\{\s*("|\}|$)|\[)`)

// plainSpace also undoes the no-break spaces that come with text pasted from a page.
var plainSpace = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")

func parse(file string, data []byte) (value, error) {
	if len(data) > MaxSize {
		return value{}, fmt.Errorf("%s: a description is at most %d MiB: import it in parts", file, MaxSize>>20)
	}
	doc := &document{file: file}
	text := plainSpace.Replace(string(textfile.Decode(data)))
	var err error
	if jsonStart.MatchString(text) {
		err = doc.readJSON([]byte(text))
	} else {
		err = doc.readYAML(text)
	}
	if _, ok := doc.root.(map[string]any); !ok {
		doc.root = nil
	}
	return value{doc: doc, data: doc.root}, err
}

func (d *document) readJSON(data []byte) error {
	at := func(offset int64) string {
		before := data[:max(0, offset-1)]
		return fmt.Sprintf("%s:%d:%d", d.file, 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n'))
	}
	err := json.Unmarshal(data, &d.root)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s: this is not valid JSON: %w", at(syntax.Offset), err)
	} else if _, tooBig := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !tooBig {
		return fmt.Errorf("%s: %w", d.file, err)
	}
	// A path or a method that is given twice would be lost without a word.
	if repeat, found := jsonwalk.Value(data).RepeatedKey(3); found {
		return fmt.Errorf("%s: %.200q is given twice: join the two", at(repeat.Offset), repeat.Key)
	}
	return nil
}

func (d *document) readYAML(text string) error {
	tokens := lexer.Tokenize(text)
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceEndType, token.MappingEndType:
			depth--
		case token.SequenceStartType, token.MappingStartType:
			depth++
			if depth > maxBrackets {
				return fmt.Errorf("%s:%d:%d: brackets nest at most %d deep", d.file, t.Position.Line, t.Position.Column, maxBrackets)
			}
		}
	}
	file, err := parser.Parse(tokens, 0)
	var bodies []ast.Node
	for i := 0; err == nil && i < len(file.Docs); i++ {
		if body := file.Docs[i].Body; body != nil && body.Type() != ast.DirectiveType {
			bodies = append(bodies, body)
			err = yaml.NodeToValue(body, &d.root)
		}
	}
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		at := syntax.GetToken().Position
		return fmt.Errorf("%s:%d:%d: this is not valid YAML: %.200s", d.file, at.Line, at.Column, syntax.GetMessage())
	} else if err != nil {
		return fmt.Errorf("%s: %w", d.file, err)
	} else if len(bodies) > 1 {
		return fmt.Errorf("%s: the file holds %d YAML documents: import one at a time", d.file, len(bodies))
	}
	return nil
}
