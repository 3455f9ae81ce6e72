//! DuckDB's C API, made safe. The `duckdb` crate gives results only through prepared statements, which DuckDB plans
//! twice; on small tables that is a third of a refresh.
//!
//! Every handle is owned by one value here and freed when that is dropped.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use libduckdb_sys as ffi;

use super::errors::classify;
use crate::{Error, ErrorKind, Result, Row};

fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::new(ErrorKind::Data, "the statement holds a NUL character"))
}

/// # Safety
/// `text` is null or points at a C string.
unsafe fn copied(text: *const c_char) -> Option<String> {
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// `text` is null or a C string that DuckDB allocated for the caller.
unsafe fn taken(text: *mut c_char) -> Option<String> {
    unsafe { copied(text).inspect(|_| ffi::duckdb_free(text.cast())) }
}

/// Closed, and so checkpointed, when it and all its connections are gone.
pub(super) struct Database(ffi::duckdb_database);

// SAFETY: DuckDB allows any thread to connect to a database, and to close it.
unsafe impl Send for Database {}
unsafe impl Sync for Database {}

impl Database {
    pub(super) fn open(path: &str, settings: &[(&str, &str)]) -> Result<Self> {
        let path = c_text(path)?;
        let settings = settings.iter().map(|(name, value)| Ok((c_text(name)?, c_text(value)?)));
        let settings = settings.collect::<Result<Vec<_>>>()?;
        let (mut config, mut database, mut error) = (null_mut(), Self(null_mut()), null_mut());
        // SAFETY: every pointer outlives its call, and a null `config` is refused or ignored.
        unsafe {
            ffi::duckdb_create_config(&mut config);
            let mut set =
                settings.iter().map(|(name, value)| ffi::duckdb_set_config(config, name.as_ptr(), value.as_ptr()));
            let opened = set.all(|state| state == ffi::DuckDBSuccess)
                && ffi::duckdb_open_ext(path.as_ptr(), &mut database.0, config, &mut error) == ffi::DuckDBSuccess;
            ffi::duckdb_destroy_config(&mut config);
            if opened {
                Ok(database)
            } else {
                Err(classify(&taken(error).unwrap_or("DuckDB refused a setting".into())))
            }
        }
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        let mut handle = null_mut();
        // SAFETY: the database is open, and the connection keeps it alive by itself.
        if unsafe { ffi::duckdb_connect(self.0, &mut handle) } != ffi::DuckDBSuccess {
            return Err(Error::other("cannot connect to DuckDB"));
        }
        Ok(Connection { handle, shared: Arc::new(Mutex::new(Shared(handle))) })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // SAFETY: the handle is null or open, and is not used again.
        unsafe { ffi::duckdb_close(&mut self.0) }
    }
}

/// A connection's handle for interrupting it from other threads. Null once it is closed.
struct Shared(ffi::duckdb_connection);

pub(super) struct Connection {
    handle: ffi::duckdb_connection,
    shared: Arc<Mutex<Shared>>,
}

// SAFETY: a connection may move between threads, and `duckdb_interrupt` may be called while it runs a statement.
unsafe impl Send for Shared {}
unsafe impl Send for Connection {}

impl Connection {
    /// Runs statements to their end, and gives the last one's result.
    pub(super) fn run(&mut self, sql: &str) -> Result<Outcome> {
        let sql = c_text(sql)?;
        // SAFETY: the connection is open and `sql` outlives the call.
        Outcome::of(|result| unsafe { ffi::duckdb_query(self.handle, sql.as_ptr(), result) })
    }

    /// Gives `each` the rows of a query whose columns are all text as they come, until it returns `false`.
    pub(super) fn stream(&mut self, sql: &str, each: &mut dyn FnMut(&[Option<&str>]) -> bool) -> Result<()> {
        let (sql, mut statement) = (c_text(sql)?, null_mut());
        // SAFETY: the statement is destroyed once, whether or not it was prepared, and its result does not need it.
        let mut outcome = unsafe {
            let outcome = match ffi::duckdb_prepare(self.handle, sql.as_ptr(), &mut statement) {
                ffi::DuckDBSuccess => Outcome::of(|result| ffi::duckdb_execute_prepared_streaming(statement, result)),
                _ => Err(classify(&copied(ffi::duckdb_prepare_error(statement)).unwrap_or_default())),
            };
            ffi::duckdb_destroy_prepare(&mut statement);
            outcome?
        };
        // SAFETY: the result is live, and the column numbers are its own.
        let mut types = (0..outcome.width()).map(|column| unsafe { ffi::duckdb_column_type(&mut outcome.0, column) });
        if !types.all(|found| found == ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR) {
            return Err(Error::other("only text can be streamed from DuckDB"));
        }
        loop {
            // SAFETY: the result is live. The chunk is null at its end, or after a failure.
            let chunk = TextChunk(unsafe { ffi::duckdb_fetch_chunk(outcome.0) });
            if chunk.0.is_null() {
                return outcome.error().map_or(Ok(()), Err);
            }
            if !chunk.each_row(each) {
                return Ok(());
            }
        }
    }

    pub(super) fn interrupter(&self) -> impl Fn() + Send + Sync + use<> {
        let shared = Arc::clone(&self.shared);
        move || {
            let shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the lock keeps the connection from closing meanwhile, and DuckDB ignores a null one.
            unsafe { ffi::duckdb_interrupt(shared.0) }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).0 = null_mut();
        // SAFETY: no other thread has the handle any more.
        unsafe { ffi::duckdb_disconnect(&mut self.handle) }
    }
}

pub(super) struct Outcome(ffi::duckdb_result);

impl Outcome {
    fn of(call: impl FnOnce(&mut ffi::duckdb_result) -> ffi::duckdb_state) -> Result<Self> {
        // SAFETY: a result is plain data, and DuckDB takes one of zeros for empty.
        let mut outcome = Self(unsafe { std::mem::zeroed() });
        match call(&mut outcome.0) {
            ffi::DuckDBSuccess => Ok(outcome),
            _ => Err(outcome.error().unwrap_or_else(|| Error::other("DuckDB failed without saying why"))),
        }
    }

    fn error(&mut self) -> Option<Error> {
        // SAFETY (here and below): the result is live, and DuckDB checks column and row numbers.
        unsafe { copied(ffi::duckdb_result_error(&mut self.0)) }.map(|message| classify(&message))
    }

    fn width(&mut self) -> u64 {
        unsafe { ffi::duckdb_column_count(&mut self.0) }
    }

    /// Whether the rows are an answer, rather than a count or a mere success.
    pub(super) fn is_answer(&self) -> bool {
        unsafe { ffi::duckdb_result_return_type(self.0) == ffi::duckdb_result_type_DUCKDB_RESULT_TYPE_QUERY_RESULT }
    }

    pub(super) fn names(&mut self) -> Vec<String> {
        (0..self.width())
            .map(|column| unsafe { copied(ffi::duckdb_column_name(&mut self.0, column)) }.unwrap_or_default())
            .collect()
    }

    /// Values of types that this part of the API cannot spell, such as lists, are given as `?`.
    pub(super) fn rows(&mut self) -> Vec<Row> {
        let (width, result) = (self.width(), &raw mut self.0);
        let cell = |row, column| unsafe {
            let spelt = || taken(ffi::duckdb_value_varchar(result, column, row)).unwrap_or_else(|| "?".to_owned());
            // A column of bare NULLs has no mask, and asking about its values would read through a null pointer.
            let is_null =
                ffi::duckdb_nullmask_data(result, column).is_null() || ffi::duckdb_value_is_null(result, column, row);
            (!is_null).then(spelt)
        };
        let height = unsafe { ffi::duckdb_row_count(result) };
        (0..height).map(|row| (0..width).map(|column| cell(row, column)).collect()).collect()
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        unsafe { ffi::duckdb_destroy_result(&mut self.0) }
    }
}

/// Some rows whose columns are all `VARCHAR`.
struct TextChunk(ffi::duckdb_data_chunk);

impl TextChunk {
    fn each_row(&self, each: &mut dyn FnMut(&[Option<&str>]) -> bool) -> bool {
        // SAFETY: a fetched chunk's vectors are flat, with one string and one validity bit for each row, and live as
        // long as the chunk. A null mask means that no value is NULL.
        unsafe {
            let vectors = (0..ffi::duckdb_data_chunk_get_column_count(self.0))
                .map(|at| ffi::duckdb_data_chunk_get_vector(self.0, at));
            let columns: Vec<(*mut ffi::duckdb_string_t, _)> = vectors
                .map(|it| (ffi::duckdb_vector_get_data(it).cast(), ffi::duckdb_vector_get_validity(it)))
                .collect();
            let mut cells = Vec::with_capacity(columns.len());
            (0..ffi::duckdb_data_chunk_get_size(self.0)).all(|row| {
                cells.clear();
                cells.extend(columns.iter().map(|&(strings, validity)| {
                    ffi::duckdb_validity_row_is_valid(validity, row).then(|| {
                        let string = strings.add(row as usize);
                        let length = ffi::duckdb_string_t_length(*string) as usize;
                        let bytes = std::slice::from_raw_parts(ffi::duckdb_string_t_data(string).cast(), length);
                        std::str::from_utf8(bytes).unwrap_or("\u{fffd}")
                    })
                }));
                each(&cells)
            })
        }
    }
}

impl Drop for TextChunk {
    fn drop(&mut self) {
        // SAFETY: the chunk is null or live, and is not used again.
        unsafe { ffi::duckdb_destroy_data_chunk(&mut self.0) }
    }
}
