package v1

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The images have no zone database.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// windowLead opens each window early, so that its servers are Ready when it starts.
const windowLead = 90 * time.Second

// IsActive reports whether the schedule's policy applies at the time now.
func (s *SchedulePolicy) IsActive(now time.Time) (bool, error) {
	start, end := s.Between.Start, s.Between.End
	if !start.IsZero() && now.Before(start.Time) || !end.IsZero() && now.After(end.Time) {
		return false, nil
	}
	period := s.ActivePeriod
	if period.StartCron == "" || period.Duration == "" {
		return true, nil
	}
	zone, zoneErr := period.zone()
	firings, cronErr := period.firings()
	duration, durationErr := time.ParseDuration(period.Duration)
	if err := errors.Join(zoneErr, cronErr, durationErr); err != nil {
		return false, fmt.Errorf("activePeriod: %w", err)
	}
	next := firings.Next(now.Add(-duration).In(zone))
	return !next.IsZero() && next.Before(now.Add(windowLead)), nil
}

func (p ActivePeriod) zone() (*time.Location, error) {
	return time.LoadLocation(p.Timezone)
}

func (p ActivePeriod) firings() (cron.Schedule, error) {
	// The parser reads a leading zone, and panics if nothing follows it.
	if strings.Contains(p.StartCron, "TZ") {
		return nil, errors.New("must not name a zone: use timezone")
	}
	return cron.ParseStandard(p.StartCron)
}

func (v validator) schedule(s *SchedulePolicy, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	period, periodPath := s.ActivePeriod, path.Child("activePeriod")
	if _, err := period.zone(); err != nil {
		errs = append(errs, field.Invalid(periodPath.Child("timezone"), period.Timezone, "must be an IANA zone such as Europe/Paris"))
	}
	switch start, end := s.Between.Start, s.Between.End; {
	case end.IsZero():
	case end.Time.Before(v.now):
		errs = append(errs, field.Invalid(path.Child("between", "end"), end.UTC().Format(time.RFC3339), "must not be in the past"))
	case end.Before(&start):
		errs = append(errs, field.Invalid(path.Child("between"), field.OmitValueType{}, "end must not be before start"))
	}
	if _, err := period.firings(); err != nil && period.StartCron != "" {
		errs = append(errs, field.Invalid(periodPath.Child("startCron"), period.StartCron, err.Error()))
	}
	if _, err := time.ParseDuration(period.Duration); err != nil && period.Duration != "" {
		errs = append(errs, field.Invalid(periodPath.Child("duration"), period.Duration, `must be a duration such as "2h45m"`))
	}
	v.scheduled = true
	return append(errs, v.policy(&s.Policy, path.Child("policy"), SchedulePolicyType, ChainPolicyType)...)
}
