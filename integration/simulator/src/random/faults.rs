//! What goes wrong. Each seed has only some kinds of fault, so that no kind is always hidden behind another.

use drover_model::Span;

use crate::world::{Temper, Weather, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    LoseLeader,
    StepClock,
    RestoreSnapshot,
    WipeBroker,
    KillScheduler,
    CutOffNode,
    CutOffFleet,
    KillClient,
    CrashClientMidStep,
    PowerOff,
}

const ALL: [Fault; 10] = [
    Fault::LoseLeader,
    Fault::StepClock,
    Fault::RestoreSnapshot,
    Fault::WipeBroker,
    Fault::KillScheduler,
    Fault::CutOffNode,
    Fault::CutOffFleet,
    Fault::KillClient,
    Fault::CrashClientMidStep,
    Fault::PowerOff,
];

const LONGEST_STEP: Span = Span::seconds(20);

pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn choose(world: &mut World) -> Self {
        world.weather = Weather { lossy: world.one_in(3), stale: world.one_in(3), wrong_plans: world.one_in(3) };
        world.temper = if world.one_in(3) { Temper::Sound } else { Temper::Flaky };
        let faults: Vec<_> = ALL.into_iter().filter(|_| world.one_in(3)).collect();
        let upsets_timers = [Fault::StepClock, Fault::KillClient, Fault::CrashClientMidStep, Fault::PowerOff];
        if world.weather.lossy || upsets_timers.iter().any(|fault| faults.contains(fault)) {
            world.checker.distrust_timers();
        }
        Self(faults)
    }

    pub fn deal(&self, world: &mut World) {
        let Some(&fault) = world.rng.choice(&self.0) else { return };
        let (machine, downtime) = (world.rng.usize(..world.machines.len()), world.millis(0..=44_000));
        world.narrator.say(world.now, "fault", format_args!("fault: {fault:?}, node-{} for {downtime}", machine + 1));
        match fault {
            Fault::LoseLeader => world.lose_leader(Span(downtime.0 / 4)),
            Fault::StepClock => {
                let (ahead, behind) = (world.rng.u64(..LONGEST_STEP.0), world.rng.u64(..LONGEST_STEP.0));
                world.step_leader_clock(Span(ahead), Span(behind));
            }
            Fault::RestoreSnapshot => world.restore_from_snapshot(),
            Fault::WipeBroker => world.wipe_broker(),
            Fault::KillScheduler => world.kill_a_scheduler(),
            Fault::CutOffNode => cut_off(world, machine, downtime),
            Fault::CutOffFleet => (0..world.machines.len()).for_each(|machine| cut_off(world, machine, downtime)),
            Fault::CrashClientMidStep => world.crash_client_mid_step(machine, Span(downtime.0 / 10)),
            Fault::KillClient | Fault::PowerOff => {
                if fault == Fault::PowerOff {
                    world.power_off(machine)
                } else {
                    world.kill_client(machine)
                }
                world.after(downtime, move |world| world.start_client(machine));
            }
        }
    }

    /// Bad weather and a wrong clock excuse slowness for as long as they last.
    pub fn excuse(&self, world: &mut World, span: Span) {
        if world.weather != Weather::default() || self.0.contains(&Fault::StepClock) {
            world.checker.disturbed_until(world.now + span + LONGEST_STEP);
        }
    }

    pub fn end(&self, world: &mut World) {
        world.weather = Weather::default();
        world.step_leader_clock(Span::ZERO, Span::ZERO);
        (0..world.machines.len()).for_each(|machine| world.start_client(machine));
    }
}

fn cut_off(world: &mut World, machine: usize, downtime: Span) {
    world.set_connected(machine, false);
    world.after(downtime, move |world| world.set_connected(machine, true));
}
