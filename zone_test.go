package executor_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata" // for systems that have no zone database

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// clockTimes is a calendar of the multiples of period, counted from midnight, plus shift.
type clockTimes struct{ period, shift time.Duration }

func (c clockTimes) Next(t time.Time) time.Time {
	return t.Add(-c.shift).Truncate(c.period).Add(c.period + c.shift)
}

func dailyAt(hour, minute time.Duration) clockTimes {
	return clockTimes{24 * time.Hour, hour*time.Hour + minute*time.Minute}
}

// endingAt is a calendar with the times of another up to last.
type endingAt struct {
	executor.Calendar
	last time.Time
}

func (c endingAt) Next(t time.Time) time.Time {
	if next := c.Calendar.Next(t); !next.After(c.last) {
		return next
	}
	return time.Time{}
}

// standingStill is a faulty calendar that answers with the time that it is given, and keeps that.
type standingStill struct{ given time.Time }

func (c *standingStill) Next(t time.Time) time.Time {
	c.given = t
	return t
}

const zonedMinute = "2006-01-02 15:04 -0700"

func loadZone(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	require.NoError(t, err)
	return zone
}

func parseZoned(t *testing.T, s string) time.Time {
	at, err := time.Parse(zonedMinute, s)
	require.NoError(t, err)
	return at
}

func TestInZoneGivesEachTimeOfDayOnceADay(t *testing.T) {
	const newYork, lordHowe = "America/New_York", "Australia/Lord_Howe"
	for name, c := range map[string]struct {
		zone     string
		calendar executor.Calendar
		times    []string // the start, and then the times that follow
	}{
		"a skipped time comes when the gap ends": {newYork, dailyAt(2, 30),
			[]string{"2024-03-09 02:30 -0500", "2024-03-10 03:00 -0400", "2024-03-11 02:30 -0400"}},
		"a repeated time comes the first time": {newYork, dailyAt(1, 30),
			[]string{"2024-11-02 01:30 -0400", "2024-11-03 01:30 -0400", "2024-11-04 01:30 -0500"}},
		"also east of Greenwich": {"Europe/Berlin", dailyAt(2, 30),
			[]string{"2024-10-26 02:30 +0200", "2024-10-27 02:30 +0200", "2024-10-28 02:30 +0100"}},
		"and not after a start in the repeated hour": {newYork, dailyAt(1, 30),
			[]string{"2024-11-03 01:10 -0500", "2024-11-04 01:30 -0500"}},
		"the time at which the clocks go back is not repeated": {newYork, dailyAt(2, 0),
			[]string{"2024-11-03 01:10 -0500", "2024-11-03 02:00 -0500", "2024-11-04 02:00 -0500"}},
		"a gap of half an hour": {lordHowe, dailyAt(2, 15),
			[]string{"2024-10-05 02:15 +1030", "2024-10-06 02:30 +1100", "2024-10-07 02:15 +1100"}},
		"a repeat of half an hour": {lordHowe, dailyAt(1, 45),
			[]string{"2024-04-06 01:45 +1100", "2024-04-07 01:45 +1100", "2024-04-08 01:45 +1030"}},
		"a skipped midnight": {"America/Sao_Paulo", dailyAt(0, 0),
			[]string{"2018-11-03 00:00 -0300", "2018-11-04 01:00 -0200", "2018-11-05 00:00 -0200"}},
		"a skipped day": {"Pacific/Apia", dailyAt(9, 0),
			[]string{"2011-12-29 09:00 -1000", "2011-12-31 00:00 +1400", "2011-12-31 09:00 +1400"}},
		"a repeat of 23 hours": {"Pacific/Kwajalein", dailyAt(23, 30),
			[]string{"1969-09-30 23:00 -1200", "1969-10-01 23:30 -1200"}},
		"several times in a gap come as one": {newYork, clockTimes{period: 20 * time.Minute},
			[]string{"2024-03-10 01:40 -0500", "2024-03-10 03:00 -0400", "2024-03-10 03:20 -0400"}},
		"an hourly calendar sits out the repeated hour": {newYork, clockTimes{period: time.Hour},
			[]string{"2024-11-03 00:00 -0400", "2024-11-03 01:00 -0400", "2024-11-03 02:00 -0500"}},
		"a calendar of every nanosecond does so in one step": {newYork, clockTimes{period: 1},
			[]string{"2024-11-03 01:00 -0500", "2024-11-03 02:00 -0500"}},
		"the last day of a distant leap year": {newYork, dailyAt(9, 0),
			[]string{"2096-12-30 09:00 -0500", "2096-12-31 09:00 -0500", "2097-01-01 09:00 -0500"}},
		"a zone with no changes": {"Etc/GMT-14", dailyAt(9, 0),
			[]string{"2024-01-01 00:00 +0000", "2024-01-02 09:00 +1400"}},
	} {
		t.Run(name, func(t *testing.T) {
			calendar, at := executor.InZone(c.calendar, loadZone(t, c.zone)), parseZoned(t, c.times[0])
			for _, want := range c.times[1:] {
				at = calendar.Next(at)
				require.Equal(t, want, at.Format(zonedMinute))
				require.WithinDuration(t, parseZoned(t, want), at, 0)
			}
		})
	}
}

// requireAgreesWithTheClock watches the zone's clock for a week, a quarter of an hour at a
// time. InZone must name just the instants at which it first reaches or passes a time of c.
func requireAgreesWithTheClock(t *testing.T, c executor.Calendar, zone *time.Location, at time.Time) {
	const step = 15 * time.Minute
	read := func() time.Time {
		_, offset := at.In(zone).Zone()
		return at.UTC().Add(time.Duration(offset) * time.Second)
	}
	calendar := executor.InZone(c, zone)
	awaited, promised := c.Next(read()), calendar.Next(at)
	for range 7 * 24 * time.Hour / step {
		at = at.Add(step)
		if read().Before(awaited) {
			require.True(t, promised.After(at), "%v in %v: %v is early", c, zone, promised)
			require.WithinDuration(t, promised, calendar.Next(at), 0, "%v in %v, from %v", c, zone, at)
		} else {
			require.WithinDuration(t, at, promised, 0, "%v in %v", c, zone)
			awaited, promised = c.Next(read()), calendar.Next(at)
		}
	}
}

func TestInZoneAgreesWithWatchingTheClockThroughItsChanges(t *testing.T) {
	for name, year := range map[string]int{
		"America/New_York": 2024, "America/St_Johns": 2024, "America/Havana": 2024, "Europe/Dublin": 2024,
		"Africa/Casablanca": 2024, "Antarctica/Troll": 2024, "Australia/Lord_Howe": 2024,
		"Pacific/Chatham": 2024, "Pacific/Apia": 2011, "Pacific/Kwajalein": 1969,
	} {
		zone := loadZone(t, name)
		change := time.Date(year, time.June, 1, 0, 0, 0, 0, zone)
		for range 2 {
			_, change = change.ZoneBounds()
			for _, c := range []clockTimes{dailyAt(0, 0), dailyAt(2, 15), {period: 45 * time.Minute}} {
				requireAgreesWithTheClock(t, c, zone, change.Add(-72*time.Hour))
			}
		}
	}
}

func TestACalendarInAZoneSeesTheZonesClockInUTC(t *testing.T) {
	var c standingStill
	executor.InZone(&c, loadZone(t, "Asia/Kathmandu")).Next(parseZoned(t, "2024-06-01 12:00 -0400"))
	require.Equal(t, time.Date(2024, 6, 1, 21, 45, 0, 0, time.UTC), c.given)
}

func TestASeriesInAZoneRunsOnceADayAndEndsWithItsCalendar(t *testing.T) {
	zone := loadZone(t, "Europe/Berlin")
	for start, want := range map[string][]string{
		"2000-03-25 00:00 +0000": {"25 02:30 CET", "26 03:00 CEST", "27 02:30 CEST"},
		"2000-10-28 00:00 +0000": {"28 02:30 CEST", "29 02:30 CEST", "30 02:30 CET"},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(parseZoned(t, start)))
			s, err := executor.NewScheduled(1)
			require.NoError(t, err)
			defer s.Close()
			var runs []string
			threeDays := endingAt{dailyAt(2, 30), time.Now().Add(72 * time.Hour)}
			f, err := s.ScheduleOn(t.Context(), executor.InZone(threeDays, zone), func(context.Context) error {
				runs = append(runs, time.Now().In(zone).Format("2 15:04 MST"))
				return nil
			})
			require.NoError(t, err)
			_, err = f.Get(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, runs)
		})
	}
}

func TestScheduleOnRefusesAZoneOrCalendarThatInZoneCannotUse(t *testing.T) {
	s, err := executor.NewScheduled(1)
	require.NoError(t, err)
	defer s.Close()
	for name, c := range map[string]executor.Calendar{
		"no calendar": executor.InZone(nil, time.UTC),
		"no zone":     executor.InZone(dailyAt(9, 0), nil),
		"two zones":   executor.InZone(executor.InZone(dailyAt(9, 0), time.UTC), time.UTC),
	} {
		_, err := s.ScheduleOn(t.Context(), c, func(context.Context) error { return nil })
		require.ErrorIs(t, err, executor.ErrInvalid, name)
	}
}

func TestInZoneDoesNotHideACalendarThatStandsStill(t *testing.T) {
	calendar := executor.InZone(new(standingStill), loadZone(t, "America/New_York"))
	for _, s := range []string{"2024-06-01 12:00 -0400", "2024-03-10 03:00 -0400", "2024-11-03 01:10 -0500"} {
		at := parseZoned(t, s)
		require.False(t, calendar.Next(at).After(at), s)
	}
}

func ExampleInZone() {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	// Give this to ScheduleOn. A parsed cron schedule, "30 2 * * *", can take dailyAt's place.
	nightly := executor.InZone(dailyAt(2, 30), berlin)

	// On 31 March the clocks go from 02:00 straight to 03:00.
	at := time.Date(2024, time.March, 29, 12, 0, 0, 0, berlin)
	for range 3 {
		at = nightly.Next(at)
		fmt.Println(at.Format("2 Jan 15:04 MST"))
	}
	// Output:
	// 30 Mar 02:30 CET
	// 31 Mar 03:00 CEST
	// 1 Apr 02:30 CEST
}
