//! `nvmlReturn_t`.

use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Status(u32);

pub type Result<T = ()> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*
        }
        const ALL: &[(Status, &str, &CStr)] = &[$((Status::$name, stringify!($name), $text)),*];
    };
}

statuses! {
    SUCCESS = 0, c"Success";
    UNINITIALIZED = 1, c"Uninitialized";
    INVALID_ARGUMENT = 2, c"Invalid Argument";
    NOT_SUPPORTED = 3, c"Not Supported";
    NO_PERMISSION = 4, c"Insufficient Permissions";
    ALREADY_INITIALIZED = 5, c"Already Initialized";
    NOT_FOUND = 6, c"Not Found";
    INSUFFICIENT_SIZE = 7, c"Insufficient Size";
    INSUFFICIENT_POWER = 8, c"Insufficient External Power";
    DRIVER_NOT_LOADED = 9, c"Driver Not Loaded";
    TIMEOUT = 10, c"Timeout";
    IRQ_ISSUE = 11, c"Interrupt Request Issue";
    LIBRARY_NOT_FOUND = 12, c"Library Not Found";
    FUNCTION_NOT_FOUND = 13, c"Function Not Found";
    CORRUPTED_INFOROM = 14, c"Corrupted infoROM";
    GPU_IS_LOST = 15, c"GPU is lost";
    RESET_REQUIRED = 16, c"GPU requires reset";
    OPERATING_SYSTEM = 17, c"Blocked by the operating system";
    LIB_RM_VERSION_MISMATCH = 18, c"Driver/library version mismatch";
    IN_USE = 19, c"In Use";
    MEMORY = 20, c"Insufficient Memory";
    NO_DATA = 21, c"No Data";
    VGPU_ECC_NOT_SUPPORTED = 22, c"vGPU ECC Not Supported";
    INSUFFICIENT_RESOURCES = 23, c"Insufficient Resources";
    FREQ_NOT_SUPPORTED = 24, c"Frequency Not Supported";
    ARGUMENT_VERSION_MISMATCH = 25, c"Argument Version Mismatch";
    DEPRECATED = 26, c"Deprecated";
    NOT_READY = 27, c"Not Ready";
    GPU_NOT_FOUND = 28, c"GPU Not Found";
    INVALID_STATE = 29, c"Invalid State";
    RESET_TYPE_NOT_SUPPORTED = 30, c"Reset Type Not Supported";
    UNKNOWN = 999, c"Unknown Error";
}

impl Status {
    /// A name without its `NVML_ERROR_` prefix, or a number for a code newer than the header.
    pub fn error(name: &str) -> Option<Self> {
        let known = ALL.iter().find(|row| row.1 == name).map(|row| row.0);
        let status = known.or_else(|| name.parse().ok().map(Self));
        status.filter(|&status| status != Self::SUCCESS)
    }

    pub fn text(self) -> &'static CStr {
        let row = ALL.iter().find(|row| row.0 == self);
        row.map_or_else(|| Self::UNKNOWN.text(), |row| row.2)
    }
}

impl<T> From<Result<T>> for Status {
    fn from(result: Result<T>) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }
}

pub fn require(condition: bool, otherwise: Status) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}
