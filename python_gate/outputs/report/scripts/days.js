// The period and its scores. A day counts back from the one on which the report was written, which is 0.
const dayStart = (day) => (facts.today - day) * DAY;
const periodLength = () => Number(view.period);
const periodStart = () => dayStart(periodLength() - 1);

// Oldest first. `periodsBack` is 1 for the period before this one.
function period(periodsBack = 0) {
  const oldest = periodLength() * (periodsBack + 1) - 1;
  return Array.from({ length: periodLength() }, (_, place) => oldest - place);
}

// The period as at most 45 runs of days, of which the last ends today.
function bins() {
  const days = period();
  const width = Math.ceil(days.length / 45);
  const found = [];
  for (let end = days.length; end > 0; end -= width) found.unshift(days.slice(Math.max(0, end - width), end));
  return found;
}

function binName(days) {
  const first = date(dayStart(days[0]));
  return days.length > 1 ? `${first} to ${date(dayStart(days.at(-1)))}` : first;
}

function totals(scores, days = period()) {
  const total = (key) => sum(scores.map((score) => sum(days.map((day) => score[key][day] ?? 0))));
  return { passed: total("passed"), judged: total("judged") };
}

const rank = (status) => facts.statuses.indexOf(status);
const silence = (days) => (days.at(-1) >= facts.wholeDays ? "pruned" : "no run");

// Each of `series` has, for each day, the place of its worst status in `facts.statuses`.
function worstStatus(series, days) {
  let worst = " ";
  for (const each of series) {
    for (const day of days) if (each.days[day] > worst) worst = each.days[day];
  }
  return facts.statuses[worst] ?? silence(days);
}
