import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// Serves the user's prompts until a signal ends it. It outlasts the daemon.
///
/// Dialogs open on this thread, one at a time. Notifications have a thread of their own, so neither waits for the other.
package struct Prompter {
    private struct Control {
        var isStopping: Bool = false
        var watch: Watch<PromptEvent>?
    }

    private static let retryInterval: Duration = .seconds(1)
    /// How long an orderly stop may take, should the daemon hang.
    private static let stopLimit: Duration = .seconds(5)
    /// More than can wait at one time.
    private static let rememberedFailures: Int = 32

    private let dialog: any Dialog
    private let sessionBus: String?
    private let keystore: Keystore
    private let invocation: Invocation
    private let control: Monitor<Control> = Monitor(Control())
    /// The prompts that could not be shown. They are left to other prompters.
    private var failed: [String] = []

    /// Without the address of a session bus it asks everything through `dialog`.
    package init(
        asking dialog: any Dialog, notifyingOn sessionBus: String?, for keystore: Keystore, _ invocation: Invocation
    ) {
        self.dialog = dialog
        self.sessionBus = sessionBus
        self.keystore = keystore
        self.invocation = invocation
    }

    package mutating func run() throws {
        try stopOnSignal()
        var watch: Watch<PromptEvent>? = try keystore.watchPrompts(notices: true)
        while let live = watch {
            invocation.tell("waiting for prompts")
            try serve(live)
            watch = try watchAgain()
        }
    }

    /// Returns when the watch ends, or when the dialog fails. Hanging up then spares calls the wait for an answer that
    /// cannot come, where a refusal would overrule the user's other prompters.
    private mutating func serve(_ watch: Watch<PromptEvent>) throws(SystemError) {
        defer { watch.cancel() }
        control.change { control in
            control.watch = watch
            if control.isStopping { watch.cancel() }
        }
        let queue = try PromptQueue(reading: watch, notifies: true)
        let isWithdrawn = Monitor(false)
        try Threads.spawnWithoutSignals { [sessionBus, keystore, invocation] in
            Notifier(of: queue, on: sessionBus, for: keystore, invocation).run()
            isWithdrawn.change { $0 = true }
        }
        defer {
            watch.cancel()
            _ = isWithdrawn.wait { $0 ? true : nil }
        }
        while let entry = try queue.next() {
            if failed.contains(entry.prompt.id) { continue }
            do {
                try dialog.serve(entry, through: keystore, in: invocation)
            } catch let error as KeystoreError {
                invocation.tell(error.description)
                try? keystore.refusePrompt(entry.prompt.id)
            } catch {
                let line = Failure(error, otherwise: Failure.seeDoctor).line
                invocation.tell(line)
                if queue.dialogFailed(for: entry.prompt.id, saying: line) { continue }
                failed = failed.suffix(Self.rememberedFailures) + [entry.prompt.id]
                return
            }
        }
    }

    /// Nil means that it is time to stop.
    private func watchAgain() throws(KeystoreError) -> Watch<PromptEvent>? {
        var reported: KeystoreError?
        while control.wait(until: Clocks.monotonic + Self.retryInterval, for: { $0.isStopping ? true : nil }) == nil {
            do {
                return try keystore.watchPrompts(notices: true)
            } catch {
                if case .permissionDenied = error { throw error }
                if error != reported { invocation.tell(error.description) }
                reported = error
            }
        }
        return nil
    }

    /// Ending the watch closes an open dialog, which would otherwise outlive this process.
    private func stopOnSignal() throws(SystemError) {
        var signals = sigset_t()
        for number in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] { sigaddset(&signals, number) }
        pthread_sigmask(SIG_BLOCK, &signals, nil)
        try Threads.spawnWithoutSignals { [control, signals] in
            var awaited = signals
            var number: Int32 = 0
            sigwait(&awaited, &number)
            control.change { control in
                control.isStopping = true
                control.watch?.cancel()
            }
            Clocks.sleep(for: Self.stopLimit)
            _exit(ExitStatus.failed.rawValue)
        }
    }
}
