//! Notes, by their ids and by their books.

use super::draft::{Draft, ensure};
use super::keys;
use super::reader::Reader;
use super::record::Source;
use crate::domain::{Note, NoteId, Notebook, limits};
use crate::store::{Result, unless_damaged};

impl Draft<'_> {
    pub fn note(&mut self, note: &Note) {
        self.index(&keys::notes_in(&note.book), note.id.0, true);
        self.put(keys::note(note.id), note);
    }

    pub fn forget_note(&mut self, id: NoteId) -> Result<()> {
        ensure(self.has(&keys::note(id))?, "the note is gone")?;
        if let Some(note) = unless_damaged(self.load::<Note>(&keys::note(id)))? {
            self.index(&keys::notes_in(&note.book), id.0, false);
        }
        self.remove(keys::note(id));
        Ok(())
    }

    pub fn forget_notes_in(&mut self, book: &Notebook) -> Result<()> {
        for listed in self.keys_under(&keys::notes_in(book))? {
            self.remove(keys::note(keys::last_id(&listed).into()));
            self.remove(listed);
        }
        Ok(())
    }
}

impl Reader<'_> {
    pub fn notes_in(&self, book: &Notebook) -> Result<Vec<Note>> {
        // Saves that race can take a book a little past its limit.
        let listed = self.scan(&keys::notes_in(book), None, 2 * limits::NOTES)?;
        let load = |key: &keys::Key| {
            unless_damaged(self.load(&keys::note(keys::last_id(key).into()))).transpose()
        };
        listed.iter().filter_map(load).collect()
    }
}
