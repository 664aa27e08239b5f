import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// The prompts that wait for this process, oldest first.
///
/// A thread reads the watch, so that the end of a prompt is noticed while its dialog is open. When the watch ends, so
/// does every prompt.
final class PromptQueue: Sendable {
    struct Entry: Sendable {
        let prompt: Prompt
        /// Raised when the prompt needs no answer any more.
        let ended: Wakeup
    }

    private struct State {
        var current: Entry?
        var waiting: [Prompt] = []
        var isOpen: Bool = true

        mutating func end(_ id: String) {
            waiting.removeAll { $0.id == id }
            if current?.prompt.id == id { current?.ended.raise() }
        }
    }

    private let state: Monitor<State> = Monitor(State())

    init(reading watch: Watch<PromptEvent>) throws(SystemError) {
        try Threads.spawnWithoutSignals { [state] in
            while let event = try? watch.next() {
                state.change { state in
                    switch event {
                    case .opened(let prompt):
                        // A prompt that is announced again has changed.
                        state.end(prompt.id)
                        state.waiting.append(prompt)
                    case .ended(let id): state.end(id)
                    case .used: break
                    }
                }
            }
            state.change { state in
                state.current?.ended.raise()
                state = State(isOpen: false)
            }
        }
    }

    /// Waits for a prompt. Nil once the watch has ended.
    func next() throws(SystemError) -> Entry? {
        let ended = try Wakeup()
        return state.wait { state -> Entry?? in
            guard state.isOpen else { return .some(nil) }
            guard !state.waiting.isEmpty else { return nil }
            state.current = Entry(prompt: state.waiting.removeFirst(), ended: ended)
            return state.current
        }
    }
}
