package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// report is one control plane's results.
type report struct {
	Name       string   `json:"name"`
	Kubernetes string   `json:"kubernetes"`
	Cores      int      `json:"cores"`
	Figures    []figure `json:"figures"`
}

// figure is one quantity, with its value in each run.
type figure struct {
	Name string    `json:"name"`
	Unit string    `json:"unit"`
	Runs []float64 `json:"runs"`
}

func newReport(name, kubernetes string) *report {
	return &report{Name: name, Kubernetes: kubernetes, Cores: runtime.NumCPU()}
}

func (r *report) find(name string) *figure {
	if i := slices.IndexFunc(r.Figures, func(f figure) bool { return f.Name == name }); i >= 0 {
		return &r.Figures[i]
	}
	return nil
}

func (r *report) add(name, unit string, value float64) {
	if r.find(name) == nil {
		r.Figures = append(r.Figures, figure{Name: name, Unit: unit})
	}
	f := r.find(name)
	f.Runs = append(f.Runs, value)
}

func (f *figure) median() float64 {
	sorted := slices.Sorted(slices.Values(f.Runs))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// String gives the median, and the spread if there is any.
func (f *figure) String() string {
	if f == nil {
		return "-"
	}
	low, high := slices.Min(f.Runs), slices.Max(f.Runs)
	if low == high {
		return number(low)
	}
	return fmt.Sprintf("%s (%s to %s)", number(f.median()), number(low), number(high))
}

func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0")
}

func (r *report) write(path string) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func readReports(paths []string) ([]*report, error) {
	reports := make([]*report, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		reports[i] = new(report)
		if err := json.Unmarshal(text, reports[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, f := range reports[i].Figures {
			if len(f.Runs) == 0 {
				return nil, fmt.Errorf("%s: figure %q has no runs", path, f.Name)
			}
		}
	}
	return reports, nil
}

func present(reports []*report, chartDir string) error {
	if err := printTable(os.Stdout, reports); err != nil || chartDir == "" {
		return err
	}
	return drawCharts(reports, chartDir)
}

// printTable lists the first report's figures, with the others' beside them.
func printTable(out io.Writer, reports []*report) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\nMedian (lowest to highest)\tUnit")
	for _, r := range reports {
		fmt.Fprintf(table, "\t%s", r.Name)
	}
	for _, f := range reports[0].Figures {
		fmt.Fprintf(table, "\n%s\t%s", f.Name, f.Unit)
		for _, r := range reports {
			fmt.Fprintf(table, "\t%s", r.find(f.Name))
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}
