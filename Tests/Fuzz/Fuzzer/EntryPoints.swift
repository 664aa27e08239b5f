import Glibc
import KeystorePOSIX

// libFuzzer owns `main` and the arguments. scripts/fuzz names the target in FUZZ_TARGET, and starts the program in an
// empty folder.

nonisolated(unsafe) private var target: (any FuzzTarget)?

@_silgen_name("__lsan_disable") private func stopWatchingForLeaks()
@_silgen_name("__lsan_enable") private func watchForLeaks()

/// Makes the target, and writes its seeds into the folder FUZZ_SEEDS.
@_cdecl("LLVMFuzzerInitialize")
public func initialize(_: UnsafeMutableRawPointer, _: UnsafeMutableRawPointer) -> Int32 {
    guard let type = targets[Environment.value(of: "FUZZ_TARGET") ?? ""],
        let folder = Environment.value(of: "FUZZ_SEEDS")
    else { fatalError("Start this program through scripts/fuzz.") }
    // LeakSanitizer misses a pointer in whose spare bits an enum keeps its case, so it would report what a target holds.
    stopWatchingForLeaks()
    defer { watchForLeaks() }
    do {
        target = try type.init()
        for (index, seed) in try (target?.seeds() ?? []).enumerated() {
            _ = try ScratchFile("\(folder)/made-\(index)").holding(seed)
        }
    } catch {
        fatalError("The target cannot be set up: \(error)")
    }
    return 0
}

@_cdecl("LLVMFuzzerTestOneInput")
public func test(_ start: UnsafePointer<UInt8>, _ count: Int) -> Int32 {
    do {
        try target?.run(Array(UnsafeBufferPointer(start: start, count: count)))
    } catch {
        fatalError("An error that no input may cause: \(error)")
    }
    return 0
}

/// In place of the C library's, so that no name service is asked and no result depends on the machine.
@_cdecl("getgrnam_r")
public func findNoGroup(
    _: UnsafeRawPointer, _: UnsafeRawPointer, _: UnsafeRawPointer, _: Int, found: UnsafeMutablePointer<OpaquePointer?>
) -> Int32 {
    found.pointee = nil
    return 0
}
