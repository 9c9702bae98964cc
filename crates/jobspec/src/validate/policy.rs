//! Restarts, rescheduling, migration, updates and disconnection.

use drover_model::Span;
use drover_model::job::{
    DelayFunction, Group, HealthCheck, Migrate, ReschedulePolicy, RestartMode, RestartPolicy, Update,
};

use crate::bind;
use crate::place::Place;
use crate::problem::Problem;

const MIN_RESTART_INTERVAL: Span = Span::seconds(5);
const MIN_RESCHEDULE_DELAY: Span = Span::seconds(5);
const MIN_RESCHEDULE_INTERVAL: Span = Span::seconds(15);

fn at_least(place: &Place, word: &str, given: Span, least: Span) {
    if given < least {
        place.error(word, format!("{word} must be at least {least}, not {given}"));
    }
}

fn shorter(place: &Place, (word, span): (&str, Span), (longer_word, longer): (&str, Span)) {
    if span >= longer {
        let written = if place.has(word) { word } else { longer_word };
        place.error(written, format!("{word} ({span}) must be less than {longer_word} ({longer})"));
    }
}

pub(super) fn restart(policy: &RestartPolicy, place: &Place) {
    let RestartPolicy { attempts, interval, delay, mode, .. } = *policy;
    at_least(place, "interval", interval, MIN_RESTART_INTERVAL);
    place.require(attempts > 0 || mode == RestartMode::Fail, "mode", "mode \"delay\" needs at least 1 attempt");
    if delay.times(attempts.into()) > interval {
        let message = format!("{attempts} attempts with a delay of {delay} don't fit in an interval of {interval}");
        place.error("attempts", message);
    }
}

pub(super) fn reschedule(policy: &ReschedulePolicy, place: &Place) {
    let ReschedulePolicy { attempts, interval, unlimited, delay, delay_function, max_delay } = *policy;
    if attempts == 0 && !unlimited {
        return;
    }
    at_least(place, "delay", delay, MIN_RESCHEDULE_DELAY);
    if delay_function != DelayFunction::Constant {
        at_least(place, "max_delay", max_delay, delay);
    }
    if attempts == 0 {
        return;
    }
    if unlimited {
        let problem = Problem::error(place.at("attempts"), "attempts can't be both counted and unlimited");
        place.report(problem.help("set unlimited = false, or attempts = 0"));
    } else if attempts > ReschedulePolicy::MAX_ATTEMPTS {
        let message = format!("attempts is above the limit of {}", ReschedulePolicy::MAX_ATTEMPTS);
        place.report(Problem::error(place.at("attempts"), message).help("set unlimited = true instead"));
    } else {
        let constant = if delay_function == DelayFunction::Constant { delay.times(attempts.into()) } else { delay };
        at_least(place, "interval", interval, constant.max(MIN_RESCHEDULE_INTERVAL));
    }
}

pub(super) fn migrate(migrate: &Migrate, place: &Place) {
    place.require(migrate.health_check != HealthCheck::Manual, "health_check", "health_check can't be \"manual\"");
    if migrate.max_parallel > 0 {
        shorter(place, ("min_healthy_time", migrate.min_healthy_time), ("healthy_deadline", migrate.healthy_deadline));
    }
}

/// Only for an update that asks for a deployment: without one, its other settings have no effect.
pub(super) fn update(update: &Update, place: &Place) {
    place.require(update.stagger > Span::ZERO, "stagger", "stagger must be more than 0s");
    place.require(update.canary > 0 || !update.auto_promote, "auto_promote", "auto_promote needs at least 1 canary");
    let deadline = ("healthy_deadline", update.healthy_deadline);
    shorter(place, ("min_healthy_time", update.min_healthy_time), deadline);
    if update.progress_deadline > Span::ZERO {
        shorter(place, deadline, ("progress_deadline", update.progress_deadline));
    }
}

pub(super) fn disconnect(group: &Group, place: &Place) {
    let block = place.one("disconnect");
    for (old, new) in
        [("max_client_disconnect", "lost_after"), ("stop_after_client_disconnect", "stop_on_client_after")]
    {
        let value = |place: &Place, word| bind::get::<Span>(place, word);
        if value(place, old).zip(value(&block, new)).is_some_and(|(old, new)| old != new) {
            place.error(old, format!("{old} is the older spelling of disconnect's {new}, and they disagree"));
        }
    }
    if group.disconnect.lost_after.is_some() && group.disconnect.stop_on_client_after.is_some() {
        let word = if block.is_written() { "disconnect" } else { "stop_after_client_disconnect" };
        place.error(
            word,
            "a group that is cut off can be kept (lost_after) or stopped (stop_on_client_after), not both",
        );
    }
}
