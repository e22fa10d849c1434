package executor

import (
	"sort"
	"time"
)

// InZone returns a calendar that reads c on the clocks of zone, so that each time
// of day that c names comes once a day, whatever daylight saving does:
//
//   - A time that a change of the clocks skips comes when the gap ends. Several
//     such times, and the time at which the gap ends, come as one.
//   - A time that a change of the clocks repeats comes the first time only. So an
//     hourly calendar waits two hours when the clocks go back by one.
//
// c is given the zone's date and time of day as a time in UTC, and answers in the
// same way. It must name no zone itself: leave CRON_TZ out of a cron expression.
//
// If c or zone is nil, or c came from InZone, InZone returns nil, which
// [ScheduledPool.ScheduleOn] refuses with [ErrInvalid].
func InZone(c Calendar, zone *time.Location) Calendar {
	if _, zoned := c.(zonedCalendar); zoned || c == nil || zone == nil {
		return nil
	}
	return zonedCalendar{c, zone}
}

// A zonedCalendar converts between instants and readings. A reading is the date
// and time of day that the zone's clocks show, held as a time in UTC. It is immutable.
type zonedCalendar struct {
	readings Calendar
	zone     *time.Location
}

// Next returns the first instant after t at which the zone's clocks reach a new time of the calendar.
func (z zonedCalendar) Next(t time.Time) time.Time {
	reading := z.readings.Next(z.highestReading(t))
	if reading.IsZero() {
		return time.Time{}
	}
	return z.firstInstant(reading).In(z.zone)
}

// highestReading returns the highest reading that the clocks have shown up to t.
// That is the reading at t, except while they repeat themselves after going back.
func (z zonedCalendar) highestReading(t time.Time) time.Time {
	reading := t.Add(z.offset(t))
	if change, before, after := z.changeNear(t); after < before && !t.Before(change) {
		if last := change.Add(before - time.Nanosecond); last.After(reading) {
			reading = last
		}
	}
	return reading.UTC()
}

// firstInstant returns the first instant at which the clocks show the reading or a higher one.
// time.Date does not promise that for a reading that is skipped or repeated.
func (z zonedCalendar) firstInstant(reading time.Time) time.Time {
	change, before, after := z.changeNear(reading)
	if t := reading.Add(-before); before == after || t.Before(change) {
		return t
	}
	if t := reading.Add(-after); t.After(change) {
		return t
	}
	return change
}

// changeNear returns the instant within a day of t at which the clocks change, and
// the offsets from UTC before and after it. The offsets are equal if there is none.
// No zone with changes is a day away from UTC, or changes twice in two days.
//
// It searches because Time.ZoneBounds is not exact for dates that a zone gives by a
// rule: on the last day of a leap year, the end that it reports has already passed.
func (z zonedCalendar) changeNear(t time.Time) (change time.Time, before, after time.Duration) {
	const day = 24 * 60 * 60
	second := func(i int) time.Time { return time.Unix(t.Unix()-day+int64(i), 0) }
	before, after = z.offset(second(0)), z.offset(second(2*day))
	if before != after {
		change = second(sort.Search(2*day, func(i int) bool { return z.offset(second(i)) != before }))
	}
	return change, before, after
}

// offset returns how far the zone's clocks are ahead of UTC at t.
func (z zonedCalendar) offset(t time.Time) time.Duration {
	_, seconds := t.In(z.zone).Zone()
	return time.Duration(seconds) * time.Second
}
