use brooklet_record::limits::{COMPILE_MEMORY_BYTES, COMPILE_TIME, MODULE_BYTES};
use brooklet_record::text::size;

/// Why a module could not be compiled, or a function could not be started.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the WebAssembly runtime cannot start: {0}")]
    Runtime(String),
    #[error(
        "the module has {bytes} bytes, past the limit of {}; build it with --release, split it, \
         or raise {}",
        MODULE_BYTES,
        MODULE_BYTES.flag()
    )]
    TooLarge { bytes: usize },
    #[error(
        "compiling the module takes longer than the limit of {}; split it, or raise {}",
        COMPILE_TIME,
        COMPILE_TIME.flag()
    )]
    CompileTime,
    #[error(
        "compiling the module takes more memory than the limit of {}; split its largest \
         functions, or raise {}",
        COMPILE_MEMORY_BYTES,
        COMPILE_MEMORY_BYTES.flag()
    )]
    CompileMemory,
    #[error(
        "the module compiles to more than the limit of {}; split it, or raise {}",
        size(*.limit),
        MODULE_BYTES.flag()
    )]
    CodeTooLarge { limit: usize },
    #[error(
        "the compiler stopped early, with {0}; if the machine is short of memory, split the module"
    )]
    CompilerStopped(String),
    #[error("the file is not WebAssembly; use the .wasm file that `brooklet build` prints")]
    NotWebAssembly,
    #[error(
        "the file is a core WebAssembly module rather than a component; \
         build it for wasm32-wasip2, as `brooklet build` does"
    )]
    CoreModule,
    #[error("the module is damaged, or uses a WebAssembly feature that is turned off: {0}")]
    Invalid(String),
    #[error(
        "the component does not implement brooklet:function; \
         list its functions in brooklet-sdk's `export!` and build it again"
    )]
    OtherWorld,
    #[error(
        "the module implements version {0} of brooklet:function, and this Brooklet runs version 1; \
         build it with this Brooklet's SDK"
    )]
    OtherVersion(String),
    #[error("the module does not fit brooklet:function: {0}; build it with this Brooklet's SDK")]
    Interface(String),
    #[error("the module {0}")]
    Declarations(String),
    #[error("the module has no function {name:?}{hint}")]
    UnknownFunction { name: String, hint: String },
    /// The function's own words, which follow its name: `needs the parameter "field"`.
    #[error("{0}")]
    Parameters(String),
    #[error("the module failed to start: {0}")]
    Start(String),
}
