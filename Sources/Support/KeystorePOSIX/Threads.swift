internal import CKeystoreShim
import Glibc

package enum Threads {
    package static let stackSize: Int = 512 * 1024

    /// Those that this thread may run on.
    package static var cores: Int { Int(shim_count_cores()) }

    private final class Start {
        let body: @Sendable () -> Void

        init(_ body: @escaping @Sendable () -> Void) { self.body = body }
    }

    /// Runs `body` on a new, detached thread.
    package static func spawn(_ body: @escaping @Sendable () -> Void) throws(SystemError) {
        var attributes = pthread_attr_t()
        pthread_attr_init(&attributes)
        defer { pthread_attr_destroy(&attributes) }
        pthread_attr_setstacksize(&attributes, stackSize)
        pthread_attr_setdetachstate(&attributes, Int32(PTHREAD_CREATE_DETACHED))
        let start: Unmanaged<Start> = .passRetained(Start(body))
        var thread = pthread_t()
        let code = pthread_create(
            &thread, &attributes,
            { argument in
                if let argument { Unmanaged<Start>.fromOpaque(argument).takeRetainedValue().body() }
                return nil
            }, start.toOpaque())
        guard code == 0 else {
            start.release()
            throw SystemError("start a thread", code: code)
        }
    }

    /// Overwrites what calls that have returned left on this thread's stack.
    package static func wipeStack() { shim_wipe_stack() }
}
