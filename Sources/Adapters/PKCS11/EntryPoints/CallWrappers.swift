import CPKCS11
import Glibc

// How every entry point starts and ends.

/// The one slot.
let onlySlot: CK_SLOT_ID = 1

func locked(_ body: () throws -> Void) -> CK_RV {
    // A thread that was cancelled in here would run no `defer`, and so keep the lock for ever.
    var cancelState: Int32 = 0
    pthread_setcancelstate(Int32(PTHREAD_CANCEL_DISABLE), &cancelState)
    defer { pthread_setcancelstate(cancelState, nil) }
    guard ModuleLock.lock() else { return CKR_FUNCTION_FAILED }
    defer { ModuleLock.unlock() }
    do {
        try body()
        return CKR_OK
    } catch {
        return Failure(error).code
    }
}

func inLibrary(_ body: (Library) throws -> Void) -> CK_RV { locked { try body(Library.running()) } }

func inSlot(_ slot: CK_SLOT_ID, _ body: (Library) throws -> Void) -> CK_RV {
    inLibrary { library in
        try require(slot == onlySlot, else: CKR_SLOT_ID_INVALID)
        try body(library)
    }
}

func inSession(_ handle: CK_SESSION_HANDLE, _ body: (Library, Session) throws -> Void) -> CK_RV {
    inLibrary { try body($0, $0.session(handle)) }
}
