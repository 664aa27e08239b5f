import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    static let user: Interface = Interface(
        "io.keystored.User", file: PackageResources.io_keystored_User_varlink,
        [
            "GetState": Handler(UserRequest.self) { request, context in
                try context.core().userStatus.state(request, in: context.call).json
            },
            "WatchState": .withoutResult(UserRequest.self) { request, context in
                let stream = try context.stream()
                try context.core().userStatus.watchLock(request, in: context.call) {
                    try stream.relay($0) { JSON(["locked": $0]) }
                }
            },
            "ListEvents": Handler(ListEventsRequest.self) { request, context in
                JSON(["events": try context.core().userStatus.events(request, in: context.call)])
            },

            "Lock": .withoutResult(UserRequest.self) { request, context in
                try context.stores.lock(request, in: context.call)
            },
            "Unlock": .withoutResult(UnlockRequest.self) { request, context in
                try context.core().passcodes.unlock(request, in: context.call)
            },
            "SetPasscode": Handler(SetPasscodeRequest.self) { request, context in
                JSON(["recoveryCode": try context.core().passcodes.set(request, in: context.call)])
            },
            "OfferLoginPassword": .withoutResult(OfferLoginPasswordRequest.self) { request, context in
                try context.core().passcodes.offerLoginPassword(request, in: context.call)
            },

            "WatchPrompts": .withoutResult(WatchPromptsRequest.self) { request, context in
                let stream = try context.stream()
                try context.core().approvals.watchPrompts(request, in: context.call) { news in
                    try stream.send(JSON([:]))
                    try stream.relay(news, as: \.json)
                }
            },
            "AnswerPrompt": .withoutResult(AnswerPromptRequest.self) { request, context in
                try context.core().passcodes.answerPrompt(request, in: context.call)
            },
        ])
}
