//! Works out who was with whom, and who is alone, from lines `room:person`.
//!
//! Who is alone goes by sets: the people in each room, then for each person the rooms that they are
//! alone in. A move changes two rooms, on any two tasks and in either order, and sets come out the
//! same whichever is first.

use std::collections::BTreeSet;

use brooklet_sdk::prelude::*;

/// Everyone passes through it, so being alone there is not suspicious.
const HALL: &str = "Hall";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Presence {
    room: String,
    person: String,
}

fn decode(line: String) -> Result<Presence> {
    match line.split_once(':').map(|(room, person)| (room.trim(), person.trim())) {
        Some((room, person)) if !room.is_empty() && !person.is_empty() => {
            Ok(Presence { room: room.into(), person: person.into() })
        }
        _ => bail!("the line {line:?} is not room:person"),
    }
}

#[derive(Serialize)]
struct Pair {
    room: String,
    person: String,
    other: String,
}

fn pair(left: Presence, right: Presence) -> Option<Pair> {
    (left.person != right.person).then_some(Pair {
        room: left.room,
        person: left.person,
        other: right.person,
    })
}

#[derive(Default, Serialize, Deserialize)]
struct People {
    people: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Occupants {
    room: String,
    people: BTreeSet<String>,
}

impl Aggregate for People {
    type Input = Presence;
    type Output = Occupants;

    fn add(&mut self, presence: Presence) -> Result<()> {
        self.people.insert(presence.person);
        Ok(())
    }

    fn finish(self, room: &Group) -> Result<Occupants> {
        Ok(Occupants { room: room.key().into(), people: self.people })
    }
}

impl Retract for People {
    fn retract(&mut self, presence: Presence) -> Result<()> {
        self.people.remove(&presence.person);
        Ok(())
    }
}

fn alone(Occupants { room, mut people }: Occupants) -> Option<Presence> {
    let person = people.pop_first()?;
    (people.is_empty() && room != HALL).then_some(Presence { room, person })
}

#[derive(Default, Serialize, Deserialize)]
struct Rooms {
    rooms: BTreeSet<String>,
}

#[derive(Serialize)]
struct Suspect {
    person: String,
    rooms: BTreeSet<String>,
}

impl Aggregate for Rooms {
    type Input = Presence;
    type Output = Option<Suspect>;

    fn add(&mut self, presence: Presence) -> Result<()> {
        self.rooms.insert(presence.room);
        Ok(())
    }

    /// Giving nothing deletes the person's row.
    fn finish(self, person: &Group) -> Result<Option<Suspect>> {
        Ok((!self.rooms.is_empty())
            .then(|| Suspect { person: person.key().into(), rooms: self.rooms }))
    }
}

impl Retract for Rooms {
    fn retract(&mut self, presence: Presence) -> Result<()> {
        self.rooms.remove(&presence.room);
        Ok(())
    }
}

export! { map decode, join pair, aggregate occupants = People, map alone, aggregate rooms = Rooms }

#[cfg(test)]
mod tests {
    use super::*;

    fn at(line: &str) -> Presence {
        decode(line.into()).unwrap()
    }

    fn alone_after(room: &str, entered: &[&str], left: &[&str]) -> Option<Presence> {
        let mut people = People::default();
        entered.iter().for_each(|person| people.add(at(&format!("{room}:{person}"))).unwrap());
        left.iter().for_each(|person| people.retract(at(&format!("{room}:{person}"))).unwrap());
        alone(people.finish(&Sample::new().key(room).group()).unwrap())
    }

    #[test]
    fn a_line_needs_a_room_and_a_person() {
        for line in ["Kitchen", "Kitchen: ", ":Plum"] {
            assert!(decode(line.into()).is_err(), "{line}");
        }
    }

    #[test]
    fn nobody_is_their_own_alibi() {
        assert!(pair(at("Library:Plum"), at("Library:Plum")).is_none());
        let paired = json!(pair(at("Library:Plum"), at("Library:Scarlet")));
        assert_eq!(paired, json!({"room": "Library", "person": "Plum", "other": "Scarlet"}));
    }

    #[test]
    fn someone_left_behind_is_alone_except_in_the_hall() {
        assert_eq!(alone_after("Library", &["Plum", "Scarlet"], &[]), None);
        assert_eq!(
            alone_after("Library", &["Plum", "Scarlet"], &["Plum"]),
            Some(at("Library:Scarlet"))
        );
        assert_eq!(alone_after("Library", &["Plum"], &["Plum"]), None);
        assert_eq!(alone_after("Hall", &["Plum"], &[]), None);
    }

    #[test]
    fn a_new_room_may_arrive_before_the_old_one_is_retracted() {
        let mut rooms = Rooms::default();
        rooms.add(at("Lounge:White")).unwrap();
        rooms.add(at("Kitchen:White")).unwrap();
        rooms.retract(at("Lounge:White")).unwrap();
        let white = Sample::new().key("White").group();
        assert_eq!(
            json!(rooms.finish(&white).unwrap()),
            json!({"person": "White", "rooms": ["Kitchen"]})
        );
        assert!(Rooms::default().finish(&white).unwrap().is_none());
    }
}
