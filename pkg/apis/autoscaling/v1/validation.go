package v1

import (
	"crypto/x509"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// Validate checks a defaulted autoscaler that is about to be created at the time now.
func (a *FleetAutoscaler) Validate(rules agonesv1.Rules, now time.Time) field.ErrorList {
	return validator{rules: rules, now: now}.policy(&a.Spec.Policy, field.NewPath("spec", "policy"))
}

// ValidateUpdate reports only the faults that an update brings. In particular,
// a schedule that has ended does not block edits to the rest.
func (a *FleetAutoscaler) ValidateUpdate(old *FleetAutoscaler, rules agonesv1.Rules, now time.Time) field.ErrorList {
	before := old.Validate(rules, now)
	return slices.DeleteFunc(a.Validate(rules, now), func(err *field.Error) bool {
		// Each old fault excuses one new one, wherever in the chain it has moved to.
		i := slices.IndexFunc(before, func(known *field.Error) bool { return sameFault(known, err) })
		if i >= 0 {
			before = slices.Delete(before, i, i+1)
		}
		return i >= 0
	})
}

var chainIndex = regexp.MustCompile(`\[\d+\]`)

func sameFault(a, b *field.Error) bool {
	return a.Type == b.Type && a.Detail == b.Detail && equality.Semantic.DeepEqual(a.BadValue, b.BadValue) &&
		chainIndex.ReplaceAllString(a.Field, "") == chainIndex.ReplaceAllString(b.Field, "")
}

type validator struct {
	rules agonesv1.Rules
	now   time.Time
	// scheduled is set inside a schedule, where Agones admits any bounds and an empty buffer.
	scheduled bool
}

// policy checks the block that p's type names. Excluded types may not be used at this depth.
func (v validator) policy(p *FleetAutoscalerPolicy, path *field.Path, excluded ...FleetAutoscalerPolicyType) field.ErrorList {
	allowed := slices.DeleteFunc([]FleetAutoscalerPolicyType{
		BufferPolicyType, WebhookPolicyType, CounterPolicyType, ListPolicyType, WasmPolicyType, SchedulePolicyType, ChainPolicyType,
	}, func(t FleetAutoscalerPolicyType) bool { return slices.Contains(excluded, t) })
	if !slices.Contains(allowed, p.Type) {
		return field.ErrorList{field.NotSupported(path.Child("type"), p.Type, allowed)}
	}

	path = path.Child(strings.ToLower(string(p.Type)))
	if gate, on := v.gate(p.Type); !on {
		return field.ErrorList{field.Forbidden(path, "needs the feature gate "+gate)}
	}
	switch {
	case p.Type == BufferPolicyType && p.Buffer != nil:
		return v.buffer(p.Buffer.BufferSize, int64(p.Buffer.MinReplicas), int64(p.Buffer.MaxReplicas), "Replicas", path)
	case p.Type == CounterPolicyType && p.Counter != nil:
		return v.capacity(p.Counter, path)
	case p.Type == ListPolicyType && p.List != nil:
		return v.capacity((*CounterPolicy)(p.List), path)
	case p.Type == WebhookPolicyType && p.Webhook != nil:
		return p.Webhook.validate(path)
	case p.Type == WasmPolicyType && p.Wasm != nil:
		if p.Wasm.From.URL == nil {
			return field.ErrorList{field.Required(path.Child("from"), "must have a url to fetch the module from")}
		}
		return p.Wasm.From.URL.validate(path.Child("from", "url"))
	case p.Type == SchedulePolicyType && p.Schedule != nil:
		return v.schedule(p.Schedule, path)
	case p.Type == ChainPolicyType && len(p.Chain) > 0:
		return v.chain(p.Chain, path)
	}
	return field.ErrorList{field.Required(path, fmt.Sprintf("must be given, and not empty, when type is %s", p.Type))}
}

func (v validator) gate(t FleetAutoscalerPolicyType) (name string, on bool) {
	switch t {
	case CounterPolicyType, ListPolicyType:
		return "CountsAndLists", v.rules.CountsAndLists
	case SchedulePolicyType, ChainPolicyType:
		return "ScheduledAutoscaler", v.rules.ScheduledAutoscaler
	case WasmPolicyType:
		return "WasmAutoscaler", v.rules.WasmAutoscaler
	default:
		return "", true
	}
}

// buffer checks a buffer against its bounds, which are named min<unit> and max<unit>.
func (v validator) buffer(size intstr.IntOrString, least, most int64, unit string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	sizePath, leastPath := path.Child("bufferSize"), path.Child("min"+unit)
	if least > most && !v.scheduled {
		errs = append(errs, field.Invalid(leastPath, least, "must not exceed max"+unit))
	}
	if size.Type == intstr.String {
		digits, marked := strings.CutSuffix(size.StrVal, "%")
		if percent, err := strconv.Atoi(digits); !marked || err != nil || percent < 1 || percent > 99 {
			errs = append(errs, field.Invalid(sizePath, size.StrVal, "must be a number, or a whole percentage from 1% to 99%"))
		}
		if least < 1 && !v.scheduled {
			errs = append(errs, field.Invalid(leastPath, least, "must be at least 1 when bufferSize is a percentage"))
		}
		return errs
	}
	buffer := int64(size.IntVal)
	if v.scheduled && buffer >= 0 {
		return nil
	}
	if buffer <= 0 {
		errs = append(errs, field.Invalid(sizePath, buffer, "must be at least 1"))
	}
	if most < buffer {
		errs = append(errs, field.Invalid(path.Child("max"+unit), most, "must be at least bufferSize"))
	}
	if least != 0 && least < buffer {
		errs = append(errs, field.Invalid(leastPath, least, "must be 0, or at least bufferSize"))
	}
	return errs
}

func (v validator) capacity(p *CounterPolicy, path *field.Path) field.ErrorList {
	errs := v.buffer(p.BufferSize, p.MinCapacity, p.MaxCapacity, "Capacity", path)
	if p.Key == "" {
		errs = append(errs, field.Required(path.Child("key"), "must name a counter or list of the Fleet's template"))
	}
	return errs
}

func (c *URLConfiguration) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	switch {
	case c.URL == nil && c.Service == nil:
		errs = append(errs, field.Required(path, "must have a url or a service"))
	case c.URL != nil && c.Service != nil:
		both := field.Duplicate(path.Child("url"), field.OmitValueType{})
		both.Detail = "give a url or a service, not both"
		errs = append(errs, both)
	}
	if len(c.CABundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(c.CABundle) {
		errs = append(errs, field.Invalid(path.Child("caBundle"), field.OmitValueType{}, "must hold a PEM certificate"))
	}
	if c.URL != nil {
		// The value is left out of the error, since a URL may hold a password.
		if u, err := url.Parse(*c.URL); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			errs = append(errs, field.Invalid(path.Child("url"), field.OmitValueType{}, "must be an absolute http or https URL"))
		}
	}
	if service := c.Service; service != nil {
		if service.Name == "" {
			errs = append(errs, field.Required(path.Child("service", "name"), "must name a Service"))
		}
		if service.Port != nil && len(validation.IsValidPortNum(int(*service.Port))) > 0 {
			errs = append(errs, field.Invalid(path.Child("service", "port"), *service.Port, "must be from 1 to 65535"))
		}
	}
	return errs
}

func (v validator) chain(chain ChainPolicy, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	seen := map[string]bool{}
	for i := range chain {
		entry := &chain[i]
		if entry.ID != "" && seen[entry.ID] {
			errs = append(errs, field.Invalid(path, entry.ID, "each entry must have an id of its own"))
		}
		seen[entry.ID] = true
		if entry.Type == "" {
			errs = append(errs, field.Required(path.Index(i), "must have a type and its block"))
			continue
		}
		errs = append(errs, v.policy(&entry.FleetAutoscalerPolicy, path.Index(i), ChainPolicyType)...)
	}
	return errs
}
