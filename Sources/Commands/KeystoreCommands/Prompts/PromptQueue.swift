import CommandKit
import DBus
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// The prompts that wait for this process, oldest first, and where each is to be shown.
///
/// A thread reads the watch, so that the end of a prompt is noticed while its dialog is open. When the watch ends, so
/// does every prompt. One that needs no typing starts as a notification, and the notifier may move it to a dialog.
final class PromptQueue: Sendable {
    /// A prompt whose turn for a dialog has come.
    struct Entry: Sendable {
        let prompt: Prompt
        let provenance: Provenance
        /// How many wait behind it.
        let others: Int
        /// Raised when the prompt needs no answer any more, or will come again with news.
        let ended: Wakeup
        let isWaiting: @Sendable () -> Bool

        func wording(asking answer: Wording.Answer) -> Wording {
            Wording(prompt, from: provenance, asking: answer, before: others)
        }
    }

    /// What the notifier has to show.
    struct Notifications {
        let prompts: [(prompt: Prompt, provenance: Provenance)]
        let notice: UseNotices.Notice?
        let nextNotice: Duration?
        /// Why a dialog did not open.
        let failure: String?
        let isOpen: Bool
    }

    enum Place {
        case notification
        case dialog
        /// A dialog that the user has asked for, from a notification.
        case chosenDialog
    }

    private struct Waiting {
        var prompt: Prompt
        let provenance: Provenance
        /// Nil while a dialog has it, and once it is answered.
        var place: Place?
        /// Where the notifier has moved it, which holds when it changes.
        var moved: Place?
    }

    private struct State {
        let notifies: Bool
        var waiting: [Waiting] = []
        var current: Entry?
        var notices: UseNotices = UseNotices()
        var failure: String?
        var isOpen: Bool = true

        func index(of id: String) -> Int? { waiting.firstIndex { $0.prompt.id == id } }

        /// A prompt that is announced again has changed.
        mutating func open(_ prompt: Prompt, from provenance: Provenance) {
            if index(of: prompt.id) == nil { waiting.append(Waiting(prompt: prompt, provenance: provenance)) }
            guard let index = index(of: prompt.id) else { return }
            let needsNoTyping = prompt.methods.contains(.presence) || prompt.methods.contains(.fingerprint)
            let place = waiting[index].moved ?? (notifies && needsNoTyping ? .notification : .dialog)
            waiting[index].prompt = prompt
            waiting[index].place = place
            guard let current, current.prompt.id == prompt.id else { return }
            // The reader's turn must not cost the user a half-typed passcode. A mismatch shows that they are not typing.
            if current.prompt.fingersLeft != prompt.fingersLeft || current.prompt.methods == [.polkit] {
                current.ended.raise()
            } else if place != .notification {
                waiting[index].place = nil
            }
        }

        mutating func end(_ id: String) {
            waiting.removeAll { $0.prompt.id == id }
            if current?.prompt.id == id { current?.ended.raise() }
        }
    }

    /// Raised when there may be news for the notifier.
    let changed: Wakeup
    private let state: Monitor<State>

    /// `notifies` says that a notifier will run.
    init(reading watch: Watch<PromptEvent>, notifies: Bool) throws(SystemError) {
        changed = try Wakeup()
        state = Monitor(State(notifies: notifies))
        try Threads.spawnWithoutSignals { [self] in
            while let event = try? watch.next() {
                // `/proc` is read at once, while the processes are there, and outside the lock.
                switch event {
                case .opened(let prompt):
                    let provenance = Provenance(of: prompt)
                    change { $0.open(prompt, from: provenance) }
                case .ended(let id): change { $0.end(id) }
                case .used(let notice):
                    guard notifies else { continue }
                    let wording = Wording(notice, from: Provenance(of: notice), asking: nil)
                    change { $0.notices.add(wording) }
                }
            }
            change { state in
                state.isOpen = false
                for entry in state.waiting { state.end(entry.prompt.id) }
            }
        }
    }

    private func change<Result>(_ body: (inout State) -> Result) -> Result {
        defer { changed.raise() }
        return state.change(body)
    }

    // MARK: For dialogs

    /// Waits for a prompt that needs a dialog. Nil once the watch has ended.
    func next() throws(SystemError) -> Entry? {
        let ended = try Wakeup()
        return state.wait { state -> Entry?? in
            state.current = nil
            guard state.isOpen else { return .some(nil) }
            let due = state.waiting.indices.filter { [.dialog, .chosenDialog].contains(state.waiting[$0].place) }
            guard let index = due.first else { return nil }
            state.waiting[index].place = nil
            let first = state.waiting[index]
            state.current = Entry(
                prompt: first.prompt, provenance: first.provenance, others: due.count - 1, ended: ended,
                isWaiting: { [weak self] in self?.state.read { $0.index(of: first.prompt.id) } != nil })
            return state.current
        }
    }

    /// True if the prompt has gone back to the notification from which the user chose the dialog.
    func dialogFailed(for id: String, saying line: String) -> Bool {
        change { state in
            state.failure = line
            guard let index = state.index(of: id), state.waiting[index].moved == .chosenDialog else { return false }
            state.waiting[index].moved = nil
            state.waiting[index].place = .notification
            return true
        }
    }

    // MARK: For the notifier

    /// A notice and a failure are given out once.
    func takeNotifications() -> Notifications {
        state.change { state in
            let notice = state.notices.take(at: Clocks.monotonic)
            return Notifications(
                prompts: state.waiting.filter { $0.place == .notification }.map { ($0.prompt, $0.provenance) },
                notice: notice, nextNotice: state.notices.due, failure: state.failure.take(), isOpen: state.isOpen)
        }
    }

    /// Takes a prompt from the notifications. Nil means that it was answered there.
    func move(_ id: String, to place: Place?) {
        change { state in
            guard let index = state.index(of: id), state.waiting[index].place == .notification else { return }
            let hasDialog = state.current.map { $0.prompt.id == id && !$0.ended.descriptor.canBeRead } ?? false
            state.waiting[index].moved = place
            state.waiting[index].place = hasDialog ? nil : place
        }
    }
}
