package term

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`größe "大" \n`:        `größe "大" \n`,
		"\x1b]0;title\a":      `\x1b]0;title\a`,
		"one\r\ntwo\tthree":   `one\r\ntwo three`,
		"\u009b2J \u202eexe.": `\u009b2J \u202eexe.`,
		"\x9b\xff":            `\x9b\xff`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestColourDoesNotShiftColumns(t *testing.T) {
	var out strings.Builder
	(&Printer{out: &out, colour: true}).Table([][]Span{{Bad.Of("é\a"), Plain.Of("x")}, {Plain.Of("abcd"), Plain.Of("y")}})
	if want := "\x1b[31mé\\a\x1b[0m    x\nabcd   y\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func FuzzNothingPrintedActsOnATerminal(f *testing.F) {
	f.Add("\x1b[2J\u009b\u202e\x7f\xff\u2028 a\nb\u0085")
	f.Add("\x1b[2J\u009b\u202e\x7f\uffff <é>")
	f.Fuzz(func(t *testing.T, text string) {
		var out, data, document strings.Builder
		printer := NewPrinter(&out)
		printer.Line(Bad.Of("%s", text))
		printer.Table([][]Span{{Good.Of("%s", text)}})
		printer = NewPrinter(&document)
		printer.Data(YAML, text)
		// YAML has no escape in a plain scalar, so marks of writing direction stay.
		if strings.ContainsFunc(strings.ReplaceAll(document.String(), "\n", ""), unicode.IsControl) && !strings.Contains(text, "\t") {
			t.Errorf("%q became the YAML %q", text, document.String())
		}
		NewPrinter(&data).Data(JSON, text)
		if all := strings.ReplaceAll(out.String()+data.String(), "\n", ""); strings.ContainsFunc(all, acts) || !utf8.ValidString(all) || printer.Err() != nil {
			t.Errorf("%q was printed as %q (%v)", text, all, printer.Err())
		}
		var decoded string
		if err := json.Unmarshal([]byte(data.String()), &decoded); err != nil || utf8.ValidString(text) && decoded != text {
			t.Errorf("%q came back from JSON as %q (%v)", text, decoded, err)
		}
	})
}
